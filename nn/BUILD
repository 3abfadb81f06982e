load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export/trace:__pkg__",
])

revenant_library(
    name = "nn",
    srcs = glob(
        ["*.cc"],
        exclude = ["load.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["load.h"],
    ),
    deps = ["//tensor"],
)

# Loads a weight file into a module.
revenant_library(
    name = "load",
    srcs = ["load.cc"],
    hdrs = ["load.h"],
    deps = [
        ":nn",
        "//base:file_io",
        "//weights",
        "//weights:parameter_pieces",
    ],
)
