load("//bazel:rules.bzl", "revenant_library")

# Products of 8-bit integers.
revenant_library(
    name = "quantized",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:users",
        "//cpu:__pkg__",
    ],
    deps = [
        "//base:thread_pool",
        "//cpu:kernels",
        "//cpu/gemm",
        "//cpu/simd",
        "//tensor:ops",
        "@highway//:hwy",
    ],
)
