load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:users"])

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
    deps = [
        "//fake",
        "//graph",
        "//nn",
        "//runtime",
        "//tensor",
        "@abseil-cpp//absl/cleanup",
    ],
)

# Saves and loads .rvn files.
revenant_library(
    name = "rvn",
    srcs = glob(["rvn*.cc"]),
    hdrs = glob(["rvn*.h"]),
    deps = [
        "//graph",
        "//tensor",
        "//weights:crc32c",
        "//weights:file_io",
        "//weights:identify",
        "//weights:json",
        "//weights:safetensors",
        "//weights:tensor_io",
    ],
)
