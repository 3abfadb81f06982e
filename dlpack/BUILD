load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:__pkg__"])

revenant_library(
    name = "dlpack",
    srcs = ["dlpack.cc"],
    hdrs = ["dlpack.h"],
    deps = [
        "//tensor",
        "@dlpack",
    ],
)
