load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export:__subpackages__",
    "//runtime:__pkg__",
])

revenant_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//tensor"],
)
