load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "fake_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//fake",
        "//tensor",
        "//tests/support",
    ],
)
