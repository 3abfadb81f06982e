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

_CORE = [
    "attributes.*",
    "axis_rule.*",
    "backend.*",
    "cuda_*",
    "device.*",
    "dim.*",
    "dtype*",
    "enum_names.*",
    "error.*",
    "fault.*",
    "kernel.*",
    "meta.*",
    "op.*",
    "queue.*",
    "symbolic/*",
    "weight_precision.*",
]

_CORE_FILES = glob(_CORE)

_OPS = [
    "composer.*",
    "ops/**",
    "term.*",
]

_OPS_FILES = glob(_OPS)

_PLAN_OPS = ["plan_ops/*"]

# Sizes, what an op is, and what a backend must provide.
revenant_library(
    name = "core",
    srcs = [file for file in _CORE_FILES if file.endswith(".cc")],
    hdrs = [file for file in _CORE_FILES if file.endswith(".h")],
    runs_once = True,
    visibility = ["//visibility:private"],
    deps = [
        "//base",
        "//base:utf8",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

# The same, with the ops and their rules. It has no Tensor, so backends can build on it, and Tensor
# on them.
revenant_library(
    name = "ops",
    srcs = [file for file in _OPS_FILES if file.endswith(".cc")],
    hdrs = [file for file in _OPS_FILES if file.endswith(".h")],
    runs_once = True,
    visibility = [
        "//:users",
        "//cpu:__subpackages__",
        "//cuda:__subpackages__",
    ],
    deps = [
        ":core",
        "//base:linking",
    ],
)

# The ops that only the planner makes, for the CPU's kernels.
revenant_library(
    name = "plan_ops",
    hdrs = glob(_PLAN_OPS),
    visibility = [
        "//:users",
        "//cpu:__subpackages__",
        "//runtime/plan:__pkg__",
    ],
    deps = [":ops"],
)

# What kernels with weights tell a plan.
revenant_library(
    name = "weight_kernel",
    hdrs = ["weight_kernel.h"],
    visibility = [
        "//cpu:__subpackages__",
        "//runtime:__subpackages__",
    ],
    deps = [":ops"],
)

# Storage, Tensor, dispatch and the functions.
revenant_library(
    name = "tensor",
    srcs = glob(
        ["**/*.cc"],
        exclude = _CORE + _OPS + _PLAN_OPS,
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = ["weight_kernel.h"] + _CORE + _OPS + _PLAN_OPS,
    ),
    implementation_deps = ["//cpu:backend"],
    runs_once = True,
    deps = [
        ":ops",
        "//base:thread_pool",
        "//cpu:linking",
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
        "cuda_options.h",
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
        exclude = [
            "functions/attention.h",
            "functions/promotion.h",
        ],
    ),
)
