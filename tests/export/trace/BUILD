load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "trace_test",
    srcs = glob(["*_test.cc"]) + ["exporting.h"],
    deps = [
        "//export/rvn",
        "//export/trace",
        "//fake",
        "//nn",
        "//runtime",
        "//tests/support",
    ],
)
