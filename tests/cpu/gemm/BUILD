load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "format_test",
    deps = [
        "//cpu/gemm:format",
        "//tests/support:all_kernels",
    ],
)

revenant_test(
    name = "gemm_test",
    deps = [
        "//cpu/gemm",
        "//tests/cpu/simd:each_target",
        "//tests/support:all_kernels",
        "//tests/support:enums",
    ],
)
