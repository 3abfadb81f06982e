load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_library", "revenant_test")

package(default_testonly = True)

revenant_library(
    name = "targets",
    srcs = [
        "exercise.cc",
        "framing.cc",
        "mutate_onnx.cc",
        "mutate_text.cc",
        "seeds.cc",
        "targets.cc",
    ],
    hdrs = glob(["*.h"]),
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    data = ["//tests/weights:checkpoints"],
    deps = [
        "//export:load_model",
        "//export/onnx",
        "//export/onnx:import",
        "//export/rvn",
        "//graph",
        "//runtime",
        "//tests/export/nam:amps",
        "//tests/export/onnx:traced_cases",
        "//tests/export/rvn:example",
        "//tests/support",
        "//tests/weights:scratch",
        "//weights",
        "//weights:safetensors",
        "@onnx",
    ],
)

revenant_test(
    name = "targets_test",
    deps = [":targets"],
)

# tools/fuzz builds and runs it.
cc_binary(
    name = "fuzzer",
    srcs = ["fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)
