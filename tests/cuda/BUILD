load("@revenant_cuda//:toolkit.bzl", "NEEDS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//bazel:rules.bzl", "revenant_library", "revenant_test")

UNOPTIMISED = [
    "-O0",
    "-U_FORTIFY_SOURCE",
]

# Compares the backend with the CPU's, on whatever stands behind NVIDIA's library names.
revenant_library(
    name = "device_tests",
    testonly = True,
    srcs = [
        "kernels_test.cc",
        "models_test.cc",
        "on_device.cc",
        "recurrent_test.cc",
    ],
    hdrs = ["on_device.h"],
    copts = UNOPTIMISED,
    visibility = ["//tests/cuda/archive:__pkg__"],
    deps = [
        "//cuda",
        "//export/rvn",
        "//export/trace",
        "//nn",
        "//runtime",
        "//tensor",
        "//tests/support:enums",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

# Needs a GPU. Without one, each test reports itself skipped.
revenant_test(
    name = "gpu_test",
    srcs = ["missing_gpu_test.cc"],
    env_inherit = [
        "CUDA_VISIBLE_DEVICES",
        "LD_LIBRARY_PATH",
        "REVENANT_CUDA_PATH",
    ],
    deps = [
        ":device_tests",
        "//cuda",
    ],
)

# Needs the real cuDNN, but no GPU.
revenant_test(
    name = "descriptors_test",
    env_inherit = [
        "CUDA_HOME",
        "CUDNN_HOME",
        "LD_LIBRARY_PATH",
        "REVENANT_CUDA_PATH",
    ],
    target_compatible_with = NEEDS_CUDA,
    deps = ["//cuda:backend"],
)

sh_test(
    name = "double_test",
    srcs = ["with_double"],
    args = [
        "$(rootpath //tests/cuda/double:libdouble.so)",
        "$(rootpath :double_tests)",
    ],
    data = [
        ":double_tests",
        "//tests/cuda/double:libdouble.so",
    ],
)

cc_binary(
    name = "double_tests",
    testonly = True,
    srcs = ["host_logic_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":device_tests",
        "//cuda:backend",
        "//fake",
        "//tests/cuda/double:headers",
        "@googletest//:gtest_main",
    ],
)
