load("@revenant_cuda//:toolkit.bzl", "CUDA_HOME", "NEEDS_CUDA")
load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//cuda:__pkg__",
    "//tests/cuda:__subpackages__",
])

# The kernels' arguments and bodies, which also compile for the host.
revenant_library(
    name = "kernels",
    hdrs = glob(["*.h"]),
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//tensor:ops",
        "@revenant_cuda//:headers",
    ],
)

# The compiled kernels as an array of bytes, so that no part of CUDA is linked.
cc_library(
    name = "image",
    srcs = ["image.c"],
    copts = ["-fvisibility=hidden"],
    linkstatic = True,
    target_compatible_with = NEEDS_CUDA,
)

genrule(
    name = "compile",
    srcs = glob(["*.h"]) + [
        "kernels.cu",
        "//tensor:device_headers",
        "@revenant_cuda//:version.txt",
    ],
    outs = [
        "image.c",
        "resources.txt",
    ],
    # The sanitizers' Clang is newer than nvcc knows, and only preprocesses here.
    cmd = select({
        "//bazel:sanitized": "export NVCC_APPEND_FLAGS=--allow-unsupported-compiler",
        "//conditions:default": "",
    }) + """
        work="$$(mktemp -d)"
        trap 'rm -rf "$$work"' EXIT
        ln -s "$$PWD/$$(dirname $(location kernels.cu))/../.." "$$work/revenant"
        '{home}/bin/nvcc' --fatbin -std=c++20 --compiler-bindir=$(CC) --Werror=all-warnings \\
            --generate-code=arch=compute_80,code=[sm_80,sm_90,sm_100,sm_120,compute_80] \\
            -I"$$work" $(location kernels.cu) -o "$$work/image" --resource-usage 2>$(location resources.txt) ||
            (cat $(location resources.txt) >&2 && false)
        '{home}/bin/bin2c' --const --type longlong --name revenant_cuda_image "$$work/image" >$(location image.c)
    """.format(home = CUDA_HOME),
    message = "Compiling the CUDA kernels",
    target_compatible_with = NEEDS_CUDA,
    toolchains = ["@rules_cc//cc:current_cc_toolchain"],
)
