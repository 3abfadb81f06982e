load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:internal"])

revenant_library(
    name = "fake",
    srcs = ["fake_mode.cc"],
    hdrs = ["fake_mode.h"],
    visibility = ["//visibility:public"],
    deps = ["//tensor"],
)
