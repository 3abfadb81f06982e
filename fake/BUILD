load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export/trace:__pkg__",
])

revenant_library(
    name = "fake",
    srcs = ["fake_mode.cc"],
    hdrs = ["fake_mode.h"],
    deps = ["//tensor"],
)
