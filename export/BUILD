load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:internal"])

revenant_library(
    name = "trace",
    srcs = [
        "compile.cc",
        "control_flow.cc",
        "trace.cc",
        "tracer.cc",
    ],
    hdrs = [
        "compile.h",
        "control_flow.h",
        "forward.h",
        "trace.h",
        "tracer.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//fake",
        "//graph",
        "//nn",
        "//runtime",
        "//tensor",
        "@abseil-cpp//absl/cleanup",
    ],
)
