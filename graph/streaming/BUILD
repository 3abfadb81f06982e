load("//bazel:rules.bzl", "revenant_library")

# The conversion of an offline graph into stages that take a signal in blocks.
revenant_library(
    name = "streaming",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    runs_once = True,
    visibility = [
        "//:users",
        "//export/onnx:__pkg__",
        "//runtime:__pkg__",
    ],
    deps = [
        "//graph",
        "//graph/passes",
        "//tensor",
    ],
)
