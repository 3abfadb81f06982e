load("//bazel:rules.bzl", "revenant_library")

# Reads Neural Amp Modeler's .nam files.
revenant_library(
    name = "nam",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    runs_once = True,
    visibility = [
        "//:users",
        "//export:__pkg__",
    ],
    deps = [
        "//base:file_io",
        "//base:json",
        "//graph",
        "//runtime:parts",
        "//tensor",
        "//weights:identify",
        "//weights:tensor_io",
    ],
)
