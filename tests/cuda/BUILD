load("@revenant_cuda//:toolkit.bzl", "NEEDS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//bazel:rules.bzl", "revenant_library", "revenant_test")

UNOPTIMISED = [
    "-O0",
    "-U_FORTIFY_SOURCE",
]

revenant_library(
    name = "on_device",
    testonly = True,
    srcs = [
        "on_device.cc",
        "recurrent_problem.cc",
    ],
    hdrs = [
        "on_device.h",
        "recurrent_problem.h",
        "stateful.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        "//cuda",
        "//cuda:counters",
        "//export/trace",
        "//nn",
        "//runtime",
        "//tensor",
        "//tests/support:all_parts",
        "@googletest//:gtest",
    ],
)

revenant_library(
    name = "on_double",
    testonly = True,
    srcs = ["on_double.cc"],
    hdrs = ["on_double.h"],
    copts = UNOPTIMISED,
    deps = [
        ":on_device",
        "//cuda:backend",
        "//tests/cuda/double:headers",
        "@googletest//:gtest_main",
    ],
)

# Compares the backend with the CPU's, on whatever stands behind NVIDIA's library names.
revenant_library(
    name = "device_tests",
    testonly = True,
    srcs = [
        "kernels_test.cc",
        "models_test.cc",
        "paths_test.cc",
        "persistent_test.cc",
        "recurrent_test.cc",
    ],
    copts = UNOPTIMISED,
    visibility = ["//tests/cuda/archive:__pkg__"],
    deps = [
        ":on_device",
        "//export/rvn",
        "//tests/support:enums",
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
    srcs = [
        "host_logic_test.cc",
        "queue_test.cc",
    ],
    copts = UNOPTIMISED,
    local_defines = select({
        "//bazel:sanitized": ["REVENANT_SANITIZED"],
        "//conditions:default": [],
    }),
    deps = [
        ":device_tests",
        ":on_double",
        "//fake",
    ],
)

sh_test(
    name = "race_test",
    srcs = ["with_double"],
    args = [
        "$(rootpath //tests/cuda/double:libdouble_threads.so)",
        "$(rootpath :race_tests)",
    ],
    data = [
        ":race_tests",
        "//tests/cuda/double:libdouble_threads.so",
    ],
    env = {"TSAN_OPTIONS": "halt_on_error=1"},
)

cc_binary(
    name = "race_tests",
    testonly = True,
    srcs = ["race_test.cc"],
    copts = UNOPTIMISED,
    linkopts = ["-fsanitize=thread"],
    target_compatible_with = select({
        "//bazel:sanitized": ["//bazel:incompatible"],
        "//conditions:default": [],
    }),
    deps = [":on_double"],
)

sh_test(
    name = "spills_test",
    srcs = ["spills_test.sh"],
    args = ["$(rootpath //cuda/kernels:resources.txt)"],
    data = ["//cuda/kernels:resources.txt"],
)
