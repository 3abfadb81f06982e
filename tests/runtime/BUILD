load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "runtime_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//export:trace",
        "//nn",
        "//runtime",
        "//tests/support",
    ],
)

revenant_test(
    name = "allocation",
    deps = [
        "//export:trace",
        "//export/onnx",
        "//nn",
        "//runtime",
        "//tests/support",
    ],
)
