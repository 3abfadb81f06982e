load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:internal"])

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
    visibility = ["//visibility:public"],
    deps = ["//tensor"],
)

# Loads a weight file into a module.
revenant_library(
    name = "load",
    srcs = ["load.cc"],
    hdrs = ["load.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":nn",
        "//weights",
        "//weights:file_io",
    ],
)
