load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "runtime_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//export/rvn",
        "//export/trace",
        "//graph",
        "//graph/passes",
        "//nn",
        "//runtime",
        "//runtime:implementation",
        "//runtime/plan",
        "//tests/cpu/simd:each_target",
        "//tests/support",
    ],
)

revenant_test(
    name = "allocation",
    deps = [
        "//export/onnx",
        "//export/trace",
        "//nn",
        "//runtime",
        "//tests/support",
    ],
)

# For published models, which the tests do not have.
cc_binary(
    name = "check_pool",
    testonly = True,
    srcs = ["check_pool.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["//:onnx"],
)
