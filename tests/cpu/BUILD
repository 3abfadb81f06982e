load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "kernels_test",
    srcs = [
        "backend_test.cc",
        "conv_test.cc",
        "elementwise_test.cc",
        "fourier_test.cc",
        "harness.cc",
        "harness.h",
        "indexing_test.cc",
        "product_test.cc",
        "quantized_test.cc",
        "recurrent_reference.cc",
        "recurrent_reference.h",
        "recurrent_test.cc",
        "reduce_test.cc",
        "structured_test.cc",
    ],
    deps = [
        "//base:thread_pool",
        "//cpu:backend",
        "//cpu:kernels",
        "//cpu/gemm:format",
        "//cpu/structured",
        "//tensor",
        "//tensor:ops",
        "//tests/cpu/simd:each_target",
        "//tests/support:all_kernels",
        "//tests/support:enums",
    ],
)
