load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "enum_names_test",
    deps = [
        "//export/onnx:model",
        "//export/rvn",
        "//nn",
        "//runtime",
        "//tensor",
        "//tests/support",
        "//tests/support:enums",
    ],
)
