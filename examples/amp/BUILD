load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//bazel:rules.bzl", "revenant_test")

cc_library(
    name = "processor",
    hdrs = ["amp.h"],
    deps = [
        "//:nn",
        "//:runtime",
    ],
)

cc_binary(
    name = "amp",
    srcs = ["main.cc"],
    deps = [
        ":processor",
        "//:weights",
    ],
)

revenant_test(
    name = "amp_test",
    deps = [":processor"],
)
