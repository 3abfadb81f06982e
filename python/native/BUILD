load("//bazel:rules.bzl", "revenant_library")

# The module revenant._native, for the stable ABI and for the Python before it.
[
    revenant_library(
        name = name,
        srcs = glob(["*.cc"]),
        hdrs = glob(["*.h"]),
        copts = ["-fno-strict-aliasing"],
        runs_once = True,
        tags = ["manual"],
        visibility = ["//python:__pkg__"],
        deps = [
            python + "//:nanobind",
            "//:cuda",
            "//:dlpack",
            "//:load_model",
            "//:onnx",
            "//:weights",
            "//export/trace",
            "//graph",
            "//runtime:parts",
            "//tensor",
        ],
    )
    for name, python in [
        ("abi3", "@python"),
        ("cp311", "@python311"),
    ]
]
