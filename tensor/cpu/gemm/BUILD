load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//tensor:__subpackages__",
])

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
        "weights-inl.h",
    ],
    deps = [
        "//tensor/cpu/simd",
        "@abseil-cpp//absl/functional:function_ref",
        "@highway//:hwy",
    ],
)

revenant_library(
    name = "request",
    hdrs = ["request.h"],
    deps = [
        ":gemm",
        "//tensor:core",
    ],
)

# The kernels of MatMul and Linear.
revenant_library(
    name = "prepare",
    srcs = ["prepare.cc"],
    deps = [
        ":gemm",
        ":request",
        "//tensor:core",
        "//tensor:thread_pool",
        "//tensor/cpu:kernels",
    ],
)
