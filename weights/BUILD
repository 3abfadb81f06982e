load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export:__subpackages__",
    "//nn:__pkg__",
])

revenant_library(
    name = "file_io",
    srcs = ["file_io.cc"],
    hdrs = [
        "file_io.h",
        "limits.h",
    ],
    deps = ["//tensor"],
)

revenant_library(
    name = "crc32c",
    srcs = ["crc32c.cc"],
    hdrs = ["crc32c.h"],
)

revenant_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        ":file_io",
        "@nlohmann_json//:json",
    ],
)

revenant_library(
    name = "tensor_io",
    srcs = [
        "tensor_bytes.cc",
        "tensor_index.cc",
    ],
    hdrs = [
        "tensor_bytes.h",
        "tensor_index.h",
    ],
    deps = [
        ":file_io",
        "//tensor",
    ],
)

revenant_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        ":file_io",
        ":json",
        ":tensor_io",
    ],
)

revenant_library(
    name = "zip",
    srcs = [
        "zip_directory.cc",
        "zip_read.cc",
        "zip_write.cc",
    ],
    hdrs = [
        "zip.h",
        "zip_directory.h",
        "zip_format.h",
    ],
    deps = [
        ":file_io",
        ":tensor_io",
        "@zlib",
    ],
)

revenant_library(
    name = "numpy",
    srcs = ["numpy.cc"],
    hdrs = ["numpy.h"],
    deps = [
        ":file_io",
        ":identify",
        ":json",
        ":tensor_io",
        ":zip",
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
        ":file_io",
        ":tensor_io",
        ":zip",
    ],
)

revenant_library(
    name = "identify",
    srcs = ["identify.cc"],
    hdrs = ["identify.h"],
    deps = [
        ":file_io",
        ":safetensors",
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
        ":file_io",
        ":identify",
        ":json",
        ":numpy",
        ":pytorch",
        ":safetensors",
        ":tensor_io",
        "//tensor",
    ],
)
