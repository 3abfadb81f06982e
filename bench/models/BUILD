load("@rules_cc//cc:defs.bzl", "cc_binary")

# The peer's program is not here: compare.py compiles it, so that no build needs the peer.
cc_binary(
    name = "revenant_engine",
    srcs = [
        "engine.h",
        "main.cc",
        "revenant_engine.cc",
    ],
    deps = [
        "//export/onnx",
        "//runtime",
        "//tensor",
        "@nlohmann_json//:json",
    ],
)
