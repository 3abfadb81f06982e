load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "vad",
    srcs = ["vad.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:onnx",
        "//:runtime",
        "@libsndfile",
    ],
)
