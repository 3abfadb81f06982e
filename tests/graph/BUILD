load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "graph_test",
    srcs = glob(["*_test.cc"]) + ["change.h"],
    deps = [
        "//export:load_model",
        "//export/onnx",
        "//export/rvn",
        "//export/trace",
        "//graph",
        "//graph/passes",
        "//runtime",
        "//tests/support",
    ],
)
