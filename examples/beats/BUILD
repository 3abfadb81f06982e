load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library")

revenant_library(
    name = "beatnet",
    hdrs = ["beatnet.h"],
    deps = [
        "//:nn",
        "//:runtime",
    ],
)

cc_binary(
    name = "beats",
    srcs = ["beats.cc"],
    deps = [
        ":beatnet",
        "//:nn",
        "//:runtime",
        "//:weights",
    ],
)
