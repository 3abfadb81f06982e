load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export:__subpackages__",
    "//graph:__subpackages__",
    "//runtime:__subpackages__",
])

revenant_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    runs_once = True,
    deps = [
        "//tensor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)
