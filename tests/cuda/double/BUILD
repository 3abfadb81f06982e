load("@revenant_cuda//:toolkit.bzl", "NEEDS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//bazel:rules.bzl", "revenant_library")

package(
    default_testonly = True,
    default_visibility = ["//tests/cuda:__pkg__"],
)

# Stands in for the CUDA runtime, cuBLAS and cuDNN, in host memory. It is not a GPU.
cc_binary(
    name = "libdouble.so",
    srcs = [
        "fibers.cc",
        "grid.cc",
    ],
    linkshared = True,
    deps = [":libraries"],
)

# The same with real threads, and with ThreadSanitizer on the kernels. It does not see the
# double's own locks, so they hide no race.
cc_binary(
    name = "libdouble_threads.so",
    srcs = [
        "grid.cc",
        "real_threads.cc",
    ],
    copts = [
        "-fsanitize=thread",
        "-g1",
    ],
    linkopts = ["-fsanitize=thread"],
    linkshared = True,
    target_compatible_with = select({
        "//bazel:sanitized": ["//bazel:incompatible"],
        "//conditions:default": [],
    }),
    deps = [":libraries"],
)

cc_library(
    name = "libraries",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "fibers.cc",
            "grid.cc",
            "real_threads.cc",
        ],
    ),
    deps = [
        ":headers",
        "//cuda/kernels",
    ],
    alwayslink = True,
)

revenant_library(
    name = "headers",
    hdrs = glob(["*.h"]),
    target_compatible_with = NEEDS_CUDA,
)
