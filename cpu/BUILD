load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//cpu:__subpackages__",
])

# Host memory, and the table of kernels.
revenant_library(
    name = "backend",
    srcs = [
        "backend.cc",
    ],
    hdrs = ["backend.h"],
    runs_once = True,
    visibility = [
        "//:users",
        "//tensor:__pkg__",
    ],
    deps = [
        ":elementwise",
        ":kernels",
        "//tensor:ops",
    ],
)

# The declarations of all kernels, and what they are built from.
revenant_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = [
        "elements.h",
        "kernels.h",
        "loop.h",
        "planned_kernel.h",
    ],
    deps = [
        "//base:linking",
        "//tensor:ops",
        "//tensor:plan_ops",
    ],
)

revenant_library(
    name = "linking",
    srcs = ["linking.cc"],
    hdrs = ["linking.h"],
    implementation_deps = [
        ":conv",
        ":indexing",
        ":reduce",
        "//cpu/fourier",
        "//cpu/gemm:prepare",
        "//cpu/quantized",
        "//cpu/recurrent",
    ],
    runs_once = True,
    visibility = [
        "//:users",
        "//runtime:__pkg__",
        "//tensor:__pkg__",
    ],
    deps = [":kernels"],
)

revenant_library(
    name = "elementwise",
    srcs = glob(["elementwise/*.cc"]),
    hdrs = glob(["elementwise/*.h"]),
    deps = [
        ":kernels",
        "//base:thread_pool",
        "//cpu/simd",
        "//tensor:ops",
        "@abseil-cpp//absl/functional:function_ref",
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
        "//cpu/simd",
        "//tensor:ops",
        "@highway//:hwy",
    ],
)

revenant_library(
    name = "indexing",
    srcs = ["indexing.cc"],
    deps = [
        ":kernels",
        "//tensor:ops",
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
        "//base:thread_pool",
        "//cpu/gemm",
        "//cpu/gemm:format",
        "//cpu/gemm:request",
        "//cpu/simd",
        "//cpu/structured",
        "//tensor:ops",
        "//tensor:plan_ops",
        "//tensor:weight_kernel",
        "@abseil-cpp//absl/functional:function_ref",
        "@highway//:hwy",
    ],
)
