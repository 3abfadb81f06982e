load("//bazel:rules.bzl", "revenant_library")

# Turns a graph into calls on an arena, and runs them. It knows nothing of sessions.
revenant_library(
    name = "plan",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = [
        "//runtime:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:pages",
        "//graph",
        "//tensor",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)
