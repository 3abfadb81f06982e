load("//bazel:rules.bzl", "revenant_library")
load(":archive.bzl", "archive")

# The command, the library, its headers, and CMake and pkg-config files, for use without Bazel.
archive(
    name = "archive",
    out = "revenant.tar.gz",
    command = "//cli:main",
    files = {
        "RevenantConfig.cmake": "lib/cmake/Revenant",
        "revenant.pc": "lib/pkgconfig",
        "//:LICENSE": ".",
    },
    libraries = [
        ":stand_ins",
        "//:cuda",
        "//:dlpack",
        "//:load_model",
        "//:onnx",
        "//:weights",
    ],
    # It is made for the compiler that tools/bazel installs.
    tags = ["manual"],
)

# Takes the place of the shared libraries that the archive must do without.
revenant_library(
    name = "stand_ins",
    srcs = [
        "highway_targets.cc",
        "older_libstdcxx.cc",
    ],
    implementation_deps = [
        "//cpu/simd",
        "@highway//:hwy",
    ],
    tags = ["manual"],
    visibility = ["//python:__subpackages__"],
)
