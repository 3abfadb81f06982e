load("//bazel:rules.bzl", "revenant_library")

revenant_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = ["//tensor"],
)
