load(":archive.bzl", "archive")

# The command, the library, its headers, and CMake and pkg-config files, for use without Bazel.
archive(
    name = "archive",
    out = "revenant.tar.gz",
    command = "//cli:revenant",
    files = {
        "RevenantConfig.cmake": "lib/cmake/Revenant",
        "revenant.pc": "lib/pkgconfig",
        "//:LICENSE": ".",
    },
    libraries = [
        "//:cuda",
        "//:dlpack",
        "//:onnx",
        "//:weights",
    ],
    # It gathers libraries from the prefix that tools/bazel installs.
    tags = ["manual"],
)
