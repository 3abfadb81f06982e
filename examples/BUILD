load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "quickstart",
    srcs = ["quickstart.cc"],
    deps = [
        "//export:rvn",
        "//export:trace",
        "//fake",
        "//nn",
        "//runtime",
    ],
)
