load("//bazel:rules.bzl", "revenant_library")

# Rewrites that hold at every size.
revenant_library(
    name = "passes",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    runs_once = True,
    visibility = [
        "//:users",
        "//export/onnx:__pkg__",
        "//graph/streaming:__pkg__",
        "//runtime:__pkg__",
    ],
    deps = [
        "//graph",
        "//tensor",
    ],
)
