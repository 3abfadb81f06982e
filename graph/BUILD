load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:internal"])

revenant_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = ["//tensor"],
)
