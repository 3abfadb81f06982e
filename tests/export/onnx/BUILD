load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library", "revenant_test")

revenant_library(
    name = "support",
    testonly = True,
    srcs = [
        "parse.cc",
        "support.cc",
    ],
    hdrs = ["support.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//export/onnx",
        "//export/onnx:emit",
        "//runtime",
        "//tests/support:all_parts",
        "@googletest//:gtest",
        "@onnx",
    ],
)

revenant_library(
    name = "traced_cases",
    testonly = True,
    srcs = [
        "function_cases.cc",
        "recurrent_cases.cc",
    ],
    hdrs = ["traced_cases.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//export/trace",
        "//fake",
        "//nn",
        "//tests/support:drafts",
    ],
)

revenant_test(
    name = "onnx_test",
    srcs = [
        "bad_values_test.cc",
        "loading_test.cc",
        "loops_test.cc",
        "operators_test.cc",
        "pool_test.cc",
        "quantized_test.cc",
        "random_test.cc",
        "saving_test.cc",
        "wire_test.cc",
    ],
    data = ["//docs:onnx.md"],
    deps = [
        ":support",
        ":traced_cases",
        "//export/onnx:file",
        "//export/onnx:import",
    ],
)

revenant_test(
    name = "examples_test",
    data = [
        "//examples/denoise",
        "//examples/vad",
    ],
    deps = [
        ":support",
        "//export/rvn",
        "//export/trace",
        "//runtime",
        "@libsndfile",
    ],
)

cc_binary(
    name = "write_exports",
    testonly = True,
    srcs = ["write_exports.cc"],
    deps = [
        ":traced_cases",
        "//export/onnx",
        "//weights",
    ],
)
