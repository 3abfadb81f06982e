load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//cuda:__subpackages__",
    "//dlpack:__pkg__",
    "//export:__subpackages__",
    "//fake:__pkg__",
    "//graph:__pkg__",
    "//nn:__pkg__",
    "//runtime:__pkg__",
    "//tensor:__subpackages__",
    "//weights:__pkg__",
])

# Tensors and their functions, joined to the CPU backend.
revenant_library(
    name = "tensor",
    srcs = ["default_backend.cc"],
    deps = [
        ":core",
        "//tensor/cpu:backend",
    ],
    # The core calls into this target, against the order in which linkers search.
    alwayslink = True,
)

# Everything that does not depend on a backend.
revenant_library(
    name = "core",
    srcs = glob(
        ["**/*.cc"],
        exclude = [
            "default_backend.cc",
            "thread_pool.cc",
        ],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = ["thread_pool.h"],
    ),
    deps = [
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

revenant_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    linkopts = ["-pthread"],
    deps = ["@highway//:hwy"],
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
