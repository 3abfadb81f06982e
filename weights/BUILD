load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export:__subpackages__",
    "//nn:__pkg__",
])

revenant_library(
    name = "tensor_io",
    srcs = [
        "tensor_bytes.cc",
        "tensor_index.cc",
    ],
    hdrs = [
        "limits.h",
        "tensor_bytes.h",
        "tensor_index.h",
    ],
    deps = [
        "//base:file_io",
        "//tensor",
    ],
)

revenant_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    runs_once = True,
    deps = [
        ":tensor_io",
        "//base:file_io",
        "//base:json",
    ],
)

revenant_library(
    name = "numpy",
    srcs = ["numpy.cc"],
    hdrs = ["numpy.h"],
    deps = [
        ":identify",
        ":tensor_io",
        "//base:file_io",
        "//base:json",
        "//base:zip",
    ],
)

revenant_library(
    name = "pytorch",
    srcs = [
        "pickle.cc",
        "pytorch.cc",
        "pytorch_names.cc",
        "pytorch_tensors.cc",
    ],
    hdrs = [
        "pickle.h",
        "pytorch.h",
        "pytorch_names.h",
        "pytorch_tensors.h",
    ],
    deps = [
        ":tensor_io",
        "//base:file_io",
        "//base:zip",
    ],
)

revenant_library(
    name = "identify",
    srcs = ["identify.cc"],
    hdrs = ["identify.h"],
    runs_once = True,
    deps = [
        ":safetensors",
        "//base:file_io",
    ],
)

revenant_library(
    name = "parameter_pieces",
    srcs = ["parameter_pieces.cc"],
    hdrs = ["parameter_pieces.h"],
    deps = ["//tensor"],
)

# Reads and writes every kind of tensor file.
revenant_library(
    name = "weights",
    srcs = [
        "any_format.cc",
        "json_tensors.cc",
        "tensor_file.cc",
    ],
    hdrs = [
        "any_format.h",
        "json_tensors.h",
        "tensor_file.h",
    ],
    deps = [
        ":identify",
        ":numpy",
        ":pytorch",
        ":safetensors",
        ":tensor_io",
        "//base:file_io",
        "//base:json",
        "//tensor",
    ],
)
