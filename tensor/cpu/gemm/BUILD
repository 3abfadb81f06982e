load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:internal"])

# Products on raw memory, for every kernel that needs one.
revenant_library(
    name = "gemm",
    srcs = [
        "gemm.cc",
        "kernels.cc",
        "pack.cc",
    ],
    hdrs = [
        "dot-inl.h",
        "gemm.h",
        "kernels.h",
        "tile-inl.h",
    ],
    deps = [
        "//tensor/cpu/simd",
        "@highway//:hwy",
    ],
)
