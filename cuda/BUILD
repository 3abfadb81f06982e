load("@revenant_cuda//:toolkit.bzl", "CUDA_MISSING", "NEEDS_CUDA")
load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//tests/cuda:__subpackages__"])

exports_files(
    ["cuda.h"],
    visibility = ["//:__pkg__"],
)

# The CUDA backend. It builds without the toolkit too, and enable() then says what was missing.
revenant_library(
    name = "cuda",
    srcs = ["absent.cc" if CUDA_MISSING else "cuda.cc"],
    hdrs = ["cuda.h"],
    local_defines = ["REVENANT_CUDA_MISSING='\"%s\"'" % CUDA_MISSING] if CUDA_MISSING else [],
    visibility = ["//:users"],
    deps = ["//tensor"] + ([] if CUDA_MISSING else [":backend"]),
)

revenant_library(
    name = "backend",
    srcs = glob(
        ["**/*.cc"],
        exclude = [
            "absent.cc",
            "cuda.cc",
        ],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = [
            "counters.h",
            "cuda.h",
        ],
    ),
    linkopts = ["-ldl"],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        ":counters",
        "//cuda/kernels",
        "//cuda/kernels:image",
        "//tensor",
        "@revenant_cuda//:headers",
    ],
)

revenant_library(
    name = "counters",
    hdrs = ["counters.h"],
    visibility = ["//:users"],
)
