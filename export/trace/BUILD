load("//bazel:rules.bzl", "revenant_library")

# Records a module as a program.
revenant_library(
    name = "trace",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]) + [
        "//export:compile.h",
        "//export:control_flow.h",
        "//export:forward.h",
        "//export:trace.h",
    ],
    visibility = ["//:users"],
    deps = [
        "//fake",
        "//graph",
        "//nn",
        "//runtime",
        "//runtime:parts",
        "//tensor",
        "@abseil-cpp//absl/cleanup",
    ],
)
