load("//bazel:rules.bzl", "revenant_library")

# Saves and loads .rvn files.
revenant_library(
    name = "rvn",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]) + ["//export:rvn.h"],
    runs_once = True,
    visibility = [
        "//:users",
        "//export:__pkg__",
    ],
    deps = [
        "//base:crc32c",
        "//base:file_io",
        "//base:json",
        "//graph",
        "//runtime:parts",
        "//tensor",
        "//weights:identify",
        "//weights:safetensors",
        "//weights:tensor_io",
    ],
)
