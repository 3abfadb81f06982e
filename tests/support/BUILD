load("//bazel:rules.bzl", "revenant_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

revenant_library(
    name = "enums",
    hdrs = ["enums.h"],
)

revenant_library(
    name = "support",
    srcs = [
        "checks.cc",
        "op_cases.cc",
        "random_module.cc",
    ],
    hdrs = [
        "checks.h",
        "op_cases.h",
        "random_module.h",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":all_parts",
        ":drafts",
        ":enums",
        "//export/trace",
        "//nn",
        "//tensor",
        "@googletest//:gtest",
    ],
)

revenant_library(
    name = "drafts",
    srcs = ["drafts.cc"],
    hdrs = ["drafts.h"],
    deps = [
        "//graph",
        "//runtime/plan",
        "@googletest//:gtest",
    ],
    # Linking it is what turns the verifiers on.
    alwayslink = True,
)

revenant_library(
    name = "all_parts",
    srcs = ["all_parts.cc"],
    deps = ["//runtime:parts"],
    alwayslink = True,
)

revenant_library(
    name = "all_kernels",
    srcs = ["all_kernels.cc"],
    deps = ["//cpu:linking"],
    alwayslink = True,
)
