load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "gemm_test",
    deps = [
        "//tensor/cpu/gemm",
        "//tests/tensor/cpu/simd:each_target",
    ],
)
