load(":examples.bzl", "page_test")

exports_files([
    "format.md",
    "onnx.md",
])

_LIBRARIES = [
    "//export:rvn",
    "//export:trace",
    "//fake",
    "//nn",
    "//runtime",
    "//weights",
]

page_test(
    name = "export_test",
    page = "export.md",
    deps = _LIBRARIES,
)

page_test(
    name = "streaming_test",
    page = "streaming.md",
    deps = _LIBRARIES,
)

page_test(
    name = "weights_test",
    page = "weights.md",
    deps = _LIBRARIES + ["//nn:load"],
)
