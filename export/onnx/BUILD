load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:users"])

revenant_library(
    name = "onnx",
    srcs = ["onnx.cc"],
    hdrs = ["onnx.h"],
    visibility = [
        "//:users",
        "//export:__pkg__",
    ],
    deps = [
        ":emit",
        ":file",
        ":import",
        "//graph",
        "//graph/streaming",
        "//runtime:parts",
    ],
)

# Has the same functions for reading, which refuse.
revenant_library(
    name = "absent",
    srcs = ["absent.cc"],
    hdrs = ["onnx.h"],
    visibility = ["//export:__pkg__"],
    deps = ["//graph"],
)

revenant_library(
    name = "model",
    srcs = ["format/model.cc"],
    hdrs = [
        "format/enums.h",
        "format/model.h",
    ],
    deps = ["//tensor"],
)

# Reads and writes the bytes of a file.
revenant_library(
    name = "file",
    srcs = [
        "format/external_data.cc",
        "format/read_model.cc",
        "format/read_tensor.cc",
        "format/wire.cc",
        "format/write_model.cc",
    ],
    hdrs = [
        "format/external_data.h",
        "format/fields.h",
        "format/file.h",
        "format/read_tensor.h",
        "format/wire.h",
    ],
    deps = [
        ":model",
        "//base:file_io",
        "//graph",
    ],
)

revenant_library(
    name = "import",
    srcs = glob(["import/*.cc"]),
    hdrs = glob(["import/*.h"]),
    deps = [
        ":model",
        "//base:file_io",
        "//graph",
        "//graph/passes",
    ],
)

revenant_library(
    name = "emit",
    srcs = glob(["emit/*.cc"]),
    hdrs = glob(["emit/*.h"]),
    deps = [
        ":model",
        "//graph",
        "//graph/passes",
    ],
)

# Prints the table of operators in docs/onnx.md.
cc_binary(
    name = "print_operators",
    srcs = ["print_operators.cc"],
    deps = [":import"],
)
