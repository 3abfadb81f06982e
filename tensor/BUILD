load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//cuda:__subpackages__",
    "//dlpack:__pkg__",
    "//export:__subpackages__",
    "//fake:__pkg__",
    "//graph:__subpackages__",
    "//nn:__pkg__",
    "//runtime:__subpackages__",
    "//weights:__pkg__",
])

_OPS = [
    "attributes.*",
    "axis_rule.*",
    "backend.*",
    "composer.*",
    "device.*",
    "dim.*",
    "dtype*",
    "enum_names.*",
    "error.*",
    "kernel.*",
    "meta.*",
    "op.*",
    "ops/**",
    "symbolic/*",
    "weight_precision.*",
]

_OPS_FILES = glob(_OPS)

# Sizes, ops and their rules, and what a backend must provide. It has no Tensor, so backends can
# build on it, and Tensor on them.
revenant_library(
    name = "ops",
    srcs = [file for file in _OPS_FILES if file.endswith(".cc")],
    hdrs = [file for file in _OPS_FILES if file.endswith(".h")],
    visibility = [
        "//:users",
        "//cpu:__subpackages__",
        "//cuda:__subpackages__",
    ],
    deps = [
        "//base",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

# Storage, Tensor, dispatch and the functions.
revenant_library(
    name = "tensor",
    srcs = glob(
        ["**/*.cc"],
        exclude = _OPS,
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = _OPS,
    ),
    implementation_deps = ["//cpu:backend"],
    deps = [
        ":ops",
        "//base:thread_pool",
    ],
)

# The enums that CUDA's kernels share with the ops. nvcc compiles these, so they include no other
# header of ours.
filegroup(
    name = "device_headers",
    srcs = [
        "dtype.h",
        "ops/kinds.h",
    ],
    visibility = ["//cuda/kernels:__pkg__"],
)

filegroup(
    name = "public_headers",
    srcs = [
        "backend.h",
        "device.h",
        "dim.h",
        "dtype.h",
        "error.h",
        "functions.h",
        "storage.h",
        "tensor.h",
        "thread_pool.h",
        "weight_precision.h",
    ] + glob(
        ["functions/*.h"],
        exclude = ["functions/promotion.h"],
    ),
)
