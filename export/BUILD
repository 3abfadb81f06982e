load("//bazel:rules.bzl", "revenant_library")

package(default_visibility = ["//:users"])

# Public headers, whose code is in the packages below.
exports_files(
    glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//export:__subpackages__",
    ],
)

revenant_library(
    name = "load_model",
    srcs = ["load_model.cc"],
    hdrs = ["load_model.h"],
    deps = [
        "//export/nam",
        "//export/onnx",
        "//export/rvn",
        "//weights:identify",
    ],
)
