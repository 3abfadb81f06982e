load("//bazel:rules.bzl", "revenant_library", "revenant_test")

revenant_library(
    name = "example",
    testonly = True,
    hdrs = ["example.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//export/trace",
        "//nn",
        "//tests/weights:scratch",
    ],
)

revenant_test(
    name = "rvn_test",
    srcs = [
        "format_page_test.cc",
        "rvn_test.cc",
    ],
    data = [
        "testdata/version_1.rvn",
        "//docs:format.md",
    ],
    deps = [
        ":example",
        "//export/rvn",
        "//fake",
        "//runtime",
        "//tests/support:all_parts",
        "//tests/weights:scratch",
        "//weights:safetensors",
    ],
)
