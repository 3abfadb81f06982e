load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "cli_test",
    srcs = [
        "command.h",
        "inputs_test.cc",
        "models_test.cc",
        "streaming_test.cc",
        "tensors_test.cc",
    ],
    data = [
        "//cli:revenant",
        "//tests/weights:checkpoints",
    ],
    deps = [
        "//base:json",
        "//export/rvn",
        "//export/trace",
        "//graph",
        "//nn",
        "//tests/export/rvn:example",
        "//tests/weights:scratch",
        "//weights",
    ],
)

revenant_test(
    name = "wav_test",
    srcs = [
        "command.h",
        "wav_test.cc",
    ],
    data = ["//cli:revenant"],
    deps = [
        "//cli:sndfile_declarations",
        "//export/rvn",
        "//export/trace",
        "//tests/weights:scratch",
        "//weights",
        "@libsndfile",
    ],
)
