load("//bazel:rules.bzl", "revenant_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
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
        "//export/trace",
        "//nn",
        "//tensor",
        "@googletest//:gtest",
    ],
)
