load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("//bazel:model.bzl", "revenant_model")
load("//bazel:rules.bzl", "revenant_test")

package(default_testonly = True)

cc_binary(
    name = "write_model",
    srcs = ["write_model.cc"],
    deps = [
        "//:nn",
        "//:onnx",
    ],
)

genrule(
    name = "model_files",
    srcs = [":write_model"],
    outs = [
        "gain.onnx",
        "gain.rvn",
    ],
    cmd = "for out in $(OUTS); do $(location :write_model) $$out; done",
)

_MODELS = [
    ("doubling", "gain.onnx", 2),
    ("tripling", "gain.rvn", 3),
]

[revenant_model(
    name = name,
    src = src,
    fixed_inputs = {"gain": gain},
    state = {"next": "total"},
) for name, src, gain in _MODELS]

[cc_binary(
    name = name + "_plugin",
    srcs = ["plugin.cc"],
    copts = ["-fvisibility=hidden"],
    linkshared = True,
    local_defines = ["MODEL=" + name],
    deps = [":" + name],
) for name, _, _ in _MODELS]

revenant_test(
    name = "plugin_test",
    data = [name + "_plugin" for name, _, _ in _MODELS],
    linkopts = ["-ldl"],
)

cc_binary(
    name = "write_external_model",
    srcs = ["write_external_model.cc"],
    deps = [
        "//:nn",
        "//export/onnx:emit",
        "//export/onnx:file",
    ],
)

genrule(
    name = "ramp_files",
    srcs = [":write_external_model"],
    outs = [
        "ramp.onnx",
        "ramp.onnx.data",
    ],
    cmd = "$(location :write_external_model) $(location ramp.onnx)",
)

revenant_model(
    name = "ramp",
    src = "ramp.onnx",
    external_data = ["ramp.onnx.data"],
)

revenant_test(
    name = "external_data_test",
    data = [":ramp_files"],
    deps = [
        ":ramp",
        "//:onnx",
        "//tests/support",
    ],
)

revenant_test(
    name = "dlpack_test",
    deps = [
        "//:dlpack",
        "//tests/support",
        "@dlpack",
    ],
)

revenant_test(
    name = "parts_test",
    deps = [
        "//export:load_model",
        "//export/trace",
        "//nn",
        "//runtime",
        "//runtime:parts",
    ],
)

# .ci/check-platforms builds this for each platform.
revenant_model(
    name = "echo",
    src = "echo.nam",
)

cc_test(
    name = "echo_test",
    size = "small",
    srcs = ["echo_test.cc"],
    deps = [":echo"],
)

# .ci/check-embedding expects this one to fail the build.
revenant_model(
    name = "not_a_model",
    src = "write_model.cc",
    tags = ["manual"],
)
