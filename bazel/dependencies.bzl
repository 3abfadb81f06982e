"""Revenant's dependencies, for a project that uses WORKSPACE. MODULE.bazel declares the same."""

load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load(":cuda.bzl", "cuda_toolkit")

def _library(name, include, sources = [], defines = []):
    """A BUILD file for a project that comes without one."""
    return """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = {name},
    srcs = glob({sources}, allow_empty = True),
    hdrs = glob({headers}, allow_empty = True),
    includes = [{include}],
    local_defines = {defines},
    visibility = ["//visibility:public"],
)
""".format(
        name = repr(name),
        sources = sources,
        headers = ["*.h"] if include == "." else [include + "/**"],
        include = repr(include),
        defines = defines,
    )

# buildifier: disable=unnamed-macro
def revenant_dependencies():
    """Declares each repository that Revenant needs, unless the workspace has one of that name."""
    maybe(
        http_archive,
        name = "abseil-cpp",
        integrity = "sha256-QxTip8usicrCWi8jIocPND2BV5dWzv9/QxgDwskJAZU=",
        strip_prefix = "abseil-cpp-20260107.1",
        url = "https://github.com/abseil/abseil-cpp/releases/download/20260107.1/abseil-cpp-20260107.1.tar.gz",
    )
    maybe(
        http_archive,
        name = "cli11",
        integrity = "sha256-xuprLlYIs+qGF5mb1fR0IMcbLr243EdnwQNNHaV4VxE=",
        strip_prefix = "CLI11-2.6.2",
        url = "https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.6.2.tar.gz",
    )
    maybe(
        http_archive,
        name = "dlpack",
        build_file_content = _library("dlpack", include = "include"),
        integrity = "sha256-89Vn+IX2wUIYOvyRpYhzsx0OCzb6ouRcIyuYx0WWQE8=",
        strip_prefix = "dlpack-1.3",
        url = "https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz",
    )
    maybe(
        http_archive,
        name = "highway",
        integrity = "sha256-NvZyq0jds8hVXp6J4W/kAM19FsbrRVoaPQwUamOrq9w=",
        strip_prefix = "highway-1.4.0",
        url = "https://github.com/google/highway/releases/download/1.4.0/highway-1.4.0.tar.gz",
    )
    maybe(
        http_archive,
        name = "nlohmann_json",
        build_file_content = _library("json", include = "include"),
        integrity = "sha256-uMsO8t1/V/GJM5l8mTS7H6liWU9wHNWo08LIBUFVk3I=",
        url = "https://github.com/nlohmann/json/releases/download/v3.12.0/include.zip",
    )
    maybe(
        http_archive,
        name = "platforms",
        integrity = "sha256-M4TrHDB2JwT7445EAgThFBVAhsj8iowuPihEECjAGag=",
        url = "https://github.com/bazelbuild/platforms/releases/download/1.0.0/platforms-1.0.0.tar.gz",
    )
    maybe(
        http_archive,
        name = "zlib",
        build_file_content = _library("zlib", defines = ["Z_HAVE_UNISTD_H"], include = ".", sources = ["*.c"]),
        integrity = "sha256-mpOyt9/ax3zrpaVYpYDnRmfdb+3kWFuR7vtg8Dty3yM=",
        strip_prefix = "zlib-1.3.1",
        url = "https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz",
    )

    # Later versions need a second step in the WORKSPACE, and earlier ones need protobuf.
    maybe(
        http_archive,
        name = "rules_cc",
        integrity = "sha256-uLkYqF+RRMAfbP4PReTyg4x0E5Yaj/I7wMbN+LsHo7Y=",
        strip_prefix = "rules_cc-0.1.5",
        url = "https://github.com/bazelbuild/rules_cc/releases/download/0.1.5/rules_cc-0.1.5.tar.gz",
    )
    maybe(cuda_toolkit, name = "revenant_cuda")

    # The BUILD files of Abseil and Highway load these.
    maybe(
        http_archive,
        name = "bazel_skylib",
        integrity = "sha256-bnjw5X3iaAH29WT6fEpI3Is2hz5BYlepK7sJN+6shEY=",
        url = "https://github.com/bazelbuild/bazel-skylib/releases/download/1.8.2/bazel-skylib-1.8.2.tar.gz",
    )
    maybe(
        http_archive,
        name = "rules_license",
        integrity = "sha256-JtQCH2iY4juC75UweDid1JrCtWGKxWSt5O+HzO0Uezg=",
        url = "https://github.com/bazelbuild/rules_license/releases/download/1.0.0/rules_license-1.0.0.tar.gz",
    )
