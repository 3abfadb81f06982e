load("//bazel:rules.bzl", "revenant_library")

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
