load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//cpu:__subpackages__",
    "//dist:__pkg__",
])

revenant_library(
    name = "simd",
    hdrs = [
        "math-inl.h",
        "targets.h",
        "vector-inl.h",
    ],
    deps = ["@highway//:hwy"],
)
