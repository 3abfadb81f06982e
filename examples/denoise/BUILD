load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "denoise",
    srcs = ["denoise.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:runtime",
        "@libsndfile",
    ],
)
