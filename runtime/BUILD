load("//bazel:rules.bzl", "revenant_library")

revenant_library(
    name = "runtime",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//graph",
        "//tensor",
        "//tensor:thread_pool",
    ],
)
