load("//bazel:rules.bzl", "revenant_library")

revenant_library(
    name = "simd",
    hdrs = [
        "math-inl.h",
        "targets.h",
        "vector-inl.h",
    ],
    visibility = ["//:internal"],
    deps = ["@highway//:hwy"],
)
