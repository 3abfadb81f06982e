load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//dist:__pkg__",
    "//tensor:__subpackages__",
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
