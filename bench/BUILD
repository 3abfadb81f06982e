load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//bench:__subpackages__"])

cc_binary(
    name = "rnn",
    srcs = ["rnn.cc"],
    args = ["--benchmark_counters_tabular"],
    visibility = ["//tests/cuda/archive:__pkg__"],
    deps = [
        ":rnn_cuda",
        ":rnn_model",
        ":rnn_peak",
        "@google_benchmark//:benchmark",
    ],
)

revenant_library(
    name = "rnn_cuda",
    srcs = ["rnn_cuda.cc"],
    hdrs = ["rnn_cuda.h"],
    deps = [
        ":detector",
        ":rnn_model",
        "//cuda",
        "//cuda:counters",
        "@google_benchmark//:benchmark",
    ],
)

revenant_library(
    name = "detector",
    srcs = ["detector.cc"],
    hdrs = ["detector.h"],
    deps = [
        "//export/trace",
        "//nn",
    ],
)

revenant_library(
    name = "rnn_problem",
    srcs = ["rnn_problem.cc"],
    hdrs = ["rnn_problem.h"],
)

revenant_library(
    name = "rnn_model",
    srcs = ["rnn_model.cc"],
    hdrs = ["rnn_model.h"],
    deps = [
        ":rnn_problem",
        "//export/trace",
        "//nn",
        "//runtime",
        "//tensor",
    ],
)

revenant_library(
    name = "rnn_peak",
    srcs = ["rnn_peak.cc"],
    hdrs = ["rnn_peak.h"],
    deps = [
        "//cpu/simd",
        "@highway//:hwy",
    ],
)

cc_binary(
    name = "memory",
    srcs = ["memory.cc"],
    deps = [
        ":process_status",
        "//export/trace",
        "//fake",
        "//nn",
        "//runtime",
    ],
)

cc_binary(
    name = "weight_memory",
    srcs = ["weight_memory.cc"],
    deps = [
        ":process_status",
        "//base",
        "//export:load_model",
        "//export/onnx:emit",
        "//export/onnx:file",
        "//export/trace",
        "//nn",
        "//runtime",
    ],
)

revenant_library(
    name = "process_status",
    hdrs = ["process_status.h"],
    deps = ["//base"],
)

cc_binary(
    name = "scaling",
    srcs = ["scaling.cc"],
    deps = [
        "//:onnx",
        "//:weights",
    ],
)

cc_binary(
    name = "lengths",
    srcs = ["lengths.cc"],
    deps = [
        "//export:load_model",
        "//export/trace",
        "//runtime",
        "//tensor",
    ],
)

cc_binary(
    name = "tiny_steps",
    srcs = ["tiny_steps.cc"],
    deps = [
        "//export/trace",
        "//nn",
        "//runtime",
    ],
)
