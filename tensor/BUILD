load("//bazel:rules.bzl", "revenant_library")

revenant_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = ["@highway//:hwy"],
)
