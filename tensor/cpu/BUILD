load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//tensor:__subpackages__",
])

# Host memory, and the table of kernels.
revenant_library(
    name = "backend",
    srcs = [
        "backend.cc",
    ],
    hdrs = ["backend.h"],
    deps = [
        ":conv",
        ":elementwise",
        ":indexing",
        ":kernels",
        ":reduce",
        "//tensor:core",
        "//tensor/cpu/gemm:prepare",
        "//tensor/cpu/recurrent",
    ],
)

# The declarations of all kernels, and what they are built from.
revenant_library(
    name = "kernels",
    hdrs = [
        "elements.h",
        "kernels.h",
        "loop.h",
        "planned_kernel.h",
    ],
    deps = ["//tensor:core"],
)

revenant_library(
    name = "elementwise",
    srcs = glob(["elementwise/*.cc"]),
    hdrs = glob(["elementwise/*.h"]),
    deps = [
        ":kernels",
        "//tensor:core",
        "//tensor/cpu/simd",
        "@highway//:hwy",
    ],
)

revenant_library(
    name = "reduce",
    srcs = glob(["reduce/*.cc"]),
    hdrs = glob(["reduce/*.h"]),
    deps = [
        ":elementwise",
        ":kernels",
        "//tensor:core",
        "//tensor/cpu/simd",
        "@highway//:hwy",
    ],
)

revenant_library(
    name = "indexing",
    srcs = ["indexing.cc"],
    deps = [
        ":kernels",
        "//tensor:core",
    ],
)

revenant_library(
    name = "conv",
    srcs = glob(["conv/*.cc"]),
    hdrs = glob(["conv/*.h"]),
    deps = [
        ":elementwise",
        ":kernels",
        ":reduce",
        "//tensor:core",
        "//tensor:thread_pool",
        "//tensor/cpu/gemm",
        "//tensor/cpu/gemm:request",
        "//tensor/cpu/simd",
        "@highway//:hwy",
    ],
)
