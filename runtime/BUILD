load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export/trace:__pkg__",
])

_PUBLIC_HEADERS = [
    "budget.h",
    "buffer.h",
    "interpreter.h",
    "model.h",
    "session.h",
    "stream_pool.h",
    "streaming.h",
]

revenant_library(
    name = "runtime",
    hdrs = _PUBLIC_HEADERS + ["calling.h"],
    implementation_deps = [":implementation"],
    deps = [
        "//graph",
        "//tensor",
    ],
)

revenant_library(
    name = "parts",
    hdrs = ["parts.h"],
    implementation_deps = [":implementation"],
    visibility = [
        "//:users",
        "//export:__subpackages__",
    ],
    deps = ["//graph"],
)

revenant_library(
    name = "implementation",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    runs_once = True,
    deps = [
        "//cpu:linking",
        "//graph",
        "//graph/passes",
        "//graph/streaming",
        "//graph/streaming:timetable",
        "//runtime/plan",
        "//tensor",
        "//tensor:weight_kernel",
    ],
)
