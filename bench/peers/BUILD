load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library")

# The peers' programs are not here: `compare` compiles them, so that no build needs the peers.

revenant_library(
    name = "engine",
    srcs = ["engine.cc"],
    hdrs = ["engine.h"],
    deps = ["//bench:rnn_problem"],
    alwayslink = True,
)

cc_binary(
    name = "revenant_engine",
    srcs = ["revenant_engine.cc"],
    deps = [
        ":engine",
        "//base:thread_pool",
        "//bench:rnn_model",
        "//bench:rnn_peak",
        "@highway//:hwy",
    ],
)
