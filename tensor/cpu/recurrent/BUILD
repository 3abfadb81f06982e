load("//bazel:rules.bzl", "revenant_library")

# The kernel of Recurrent.
revenant_library(
    name = "recurrent",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:internal"],
    deps = [
        "//tensor:core",
        "//tensor:thread_pool",
        "//tensor/cpu:kernels",
        "//tensor/cpu/gemm",
        "//tensor/cpu/gemm:request",
        "//tensor/cpu/simd",
        "@highway//:hwy",
    ],
)
