load("@revenant_cuda//:toolkit.bzl", "NEEDS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

PROGRAMS = [
    ":gpu_tests",
    ":probe",
    "//bench:rnn",
    "//cli:revenant",
]

# All that is needed to test the backend on a machine that has a GPU and no Bazel.
genrule(
    name = "archive",
    testonly = True,
    srcs = PROGRAMS + [
        "advise_defaults.py",
        "beside_pytorch.py",
        "export_from_gpu.py",
        "launcher",
        "pack",
        "run",
        "with_all_paths",
        "//python:wheel",
        "//python:with_wheel.sh",
    ],
    outs = ["revenant-gpu.tar.gz"],
    cmd = "$(location pack) $@ $(STRIP) $(location //python:wheel) " + " ".join(["$(location %s)" % program for program in PROGRAMS]),
    target_compatible_with = select({
        "//bazel:sanitized": ["//bazel:incompatible"],
        "//conditions:default": NEEDS_CUDA,
    }),
    toolchains = ["@rules_cc//cc:current_cc_toolchain"],
)

cc_binary(
    name = "gpu_tests",
    testonly = True,
    deps = [
        "//tests/cuda:device_tests",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "probe",
    srcs = ["probe.cc"],
    deps = [
        "//cuda",
        "//tensor",
    ],
)

sh_test(
    name = "archive_test",
    srcs = ["archive_test.sh"],
    args = ["$(rootpath :archive)"],
    data = [":archive"],
)
