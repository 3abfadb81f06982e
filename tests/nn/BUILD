load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "nn_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//fake",
        "//nn",
        "//tests/support",
    ],
)
