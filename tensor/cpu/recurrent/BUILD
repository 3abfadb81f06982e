load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//tensor:__subpackages__",
])

# The kernel of Recurrent.
revenant_library(
    name = "recurrent",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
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
