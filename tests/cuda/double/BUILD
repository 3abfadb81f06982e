load("@revenant_cuda//:toolkit.bzl", "NEEDS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//tests/cuda:__pkg__"])

# Stands in for the CUDA runtime, cuBLAS and cuDNN, in host memory. It is not a GPU.
cc_binary(
    name = "libdouble.so",
    testonly = True,
    srcs = glob(["*.cc"]),
    linkshared = True,
    target_compatible_with = NEEDS_CUDA,
    deps = [
        ":headers",
        "//cuda/kernels",
    ],
)

revenant_library(
    name = "headers",
    testonly = True,
    hdrs = glob(["*.h"]),
    target_compatible_with = NEEDS_CUDA,
)
