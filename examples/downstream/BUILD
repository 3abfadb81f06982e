load("@revenant//bazel:model.bzl", "revenant_model")
load("@rules_cc//cc:defs.bzl", "cc_binary")

# Stands for a model that you trained: this example ships no weights.
cc_binary(
    name = "make_model",
    srcs = ["make_model.cc"],
    deps = ["@revenant//:nn"],
)

genrule(
    name = "model_file",
    srcs = [":make_model"],
    outs = ["running_sum.rvn"],
    cmd = "$(location :make_model) $@",
)

revenant_model(
    name = "running_sum",
    src = "running_sum.rvn",
    state = {"h_n": "h0"},
)

cc_binary(
    name = "stream",
    srcs = ["stream.cc"],
    deps = [
        ":running_sum",
        "@revenant//:runtime",
    ],
)
