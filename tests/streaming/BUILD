load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "streaming_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//export/onnx",
        "//export/rvn",
        "//export/trace",
        "//nn",
        "//runtime",
        "//tests/support",
    ],
)
