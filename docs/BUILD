load(":examples.bzl", "page_test")

exports_files([
    "format.md",
    "onnx.md",
])

page_test(
    name = "readme_test",
    page = "//:README.md",
    deps = ["//:runtime"],
)

page_test(
    name = "export_test",
    page = "export.md",
    deps = ["//:weights"],
)

page_test(
    name = "streaming_test",
    page = "streaming.md",
    deps = ["//:nn"],
)

page_test(
    name = "weights_test",
    page = "weights.md",
    deps = ["//:weights"],
)

page_test(
    name = "format_test",
    page = "format.md",
    deps = ["//:runtime"],
)

page_test(
    name = "onnx_test",
    page = "onnx.md",
    deps = ["//:onnx"],
)

page_test(
    name = "cuda_test",
    page = "cuda.md",
    deps = [
        "//:cuda",
        "//:nn",
    ],
)
