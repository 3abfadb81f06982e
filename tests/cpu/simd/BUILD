load("//bazel:rules.bzl", "revenant_library", "revenant_test")

revenant_library(
    name = "each_target",
    testonly = True,
    hdrs = ["each_target.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//cpu/simd",
        "@googletest//:gtest",
        "@highway//:hwy",
    ],
)

revenant_library(
    name = "vector_functions",
    testonly = True,
    srcs = ["vector_functions.cc"],
    hdrs = ["vector_functions.h"],
    deps = [
        "//cpu/simd",
        "@highway//:hwy",
    ],
)

revenant_test(
    name = "simd_test",
    srcs = ["math_test.cc"],
    deps = [
        ":each_target",
        ":vector_functions",
    ],
)
