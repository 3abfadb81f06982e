load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//cpu:__subpackages__",
])

# Products on raw memory, for every kernel that needs one.
revenant_library(
    name = "gemm",
    srcs = [
        "gemm.cc",
        "kernels.cc",
        "narrow.cc",
        "pack.cc",
    ],
    hdrs = [
        "dot-inl.h",
        "gemm.h",
        "kernels.h",
        "narrow.h",
        "tile-inl.h",
        "weights-inl.h",
    ],
    implementation_deps = ["//base/platform:memory"],
    deps = [
        "//base",
        "//base:linking",
        "//cpu/simd",
        "@abseil-cpp//absl/functional:function_ref",
        "@highway//:hwy",
    ],
)

revenant_library(
    name = "request",
    hdrs = ["request.h"],
    deps = [
        ":gemm",
        "//tensor:ops",
    ],
)

revenant_library(
    name = "format",
    srcs = ["format.cc"],
    hdrs = ["format.h"],
    implementation_deps = ["//base/platform:memory"],
    runs_once = True,
    deps = [
        ":gemm",
        "//tensor:ops",
    ],
)

# The kernels of MatMul, Linear and NarrowProducts.
revenant_library(
    name = "prepare",
    srcs = [
        "prepare.cc",
        "prepare_narrow.cc",
    ],
    deps = [
        ":format",
        ":gemm",
        ":request",
        "//base:thread_pool",
        "//cpu:kernels",
        "//cpu/structured",
        "//tensor:ops",
        "//tensor:weight_kernel",
    ],
)
