load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = [
    "//:users",
    "//export/onnx:__pkg__",
    "//runtime:__pkg__",
])

# The conversion of an offline graph into stages that take a signal in blocks.
revenant_library(
    name = "streaming",
    srcs = glob(
        ["*.cc"],
        exclude = ["timetable.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["timetable.h"],
    ),
    runs_once = True,
    deps = [
        "//graph",
        "//graph/passes",
        "//tensor",
    ],
)

# Every step consults it.
revenant_library(
    name = "timetable",
    srcs = ["timetable.cc"],
    hdrs = ["timetable.h"],
    deps = [
        ":streaming",
        "//tensor",
    ],
)
