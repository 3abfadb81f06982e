load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "quickstart",
    srcs = ["quickstart.cc"],
    deps = ["//:nn"],
)

cc_binary(
    name = "stream",
    srcs = ["stream.cc"],
    deps = ["//:runtime"],
)
