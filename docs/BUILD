exports_files(["onnx.md"])
