load("//bazel:rules.bzl", "revenant_library", "revenant_test")

revenant_library(
    name = "scratch",
    testonly = True,
    hdrs = ["scratch.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tensor",
        "@googletest//:gtest",
    ],
)

filegroup(
    name = "checkpoints",
    srcs = glob(["testdata/*.pt"]),
    visibility = ["//tests:__subpackages__"],
)

revenant_test(
    name = "weights_test",
    srcs = [
        "load_test.cc",
        "pytorch_test.cc",
        "tensor_file_test.cc",
    ],
    data = [":checkpoints"],
    deps = [
        ":scratch",
        "//base:file_io",
        "//base:zip",
        "//fake",
        "//nn",
        "//nn:load",
        "//weights",
        "@zlib",
    ],
)
