load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "tensor_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//tensor",
        "//tests/support",
        "//tests/support:enums",
    ],
)
