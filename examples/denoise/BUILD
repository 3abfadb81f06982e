load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "denoise",
    srcs = ["denoise.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:onnx",
        "//:runtime",
        "@fftw//:fftw_float",
        "@libsndfile",
    ],
)
