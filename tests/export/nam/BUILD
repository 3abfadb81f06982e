load("//bazel:rules.bzl", "revenant_library", "revenant_test")

revenant_library(
    name = "amps",
    testonly = True,
    srcs = [
        "amps.cc",
        "reference.cc",
    ],
    hdrs = [
        "amps.h",
        "reference.h",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//base:json",
    ],
)

revenant_library(
    name = "files",
    testonly = True,
    hdrs = ["files.h"],
    deps = [
        "//export:load_model",
        "//tests/weights:scratch",
    ],
)

revenant_test(
    name = "nam_test",
    srcs = [
        "errors_test.cc",
        "nam_test.cc",
    ],
    deps = [
        ":amps",
        ":files",
        "//export:load_model",
        "//export/nam",
        "//graph",
        "//runtime",
        "//tests/support",
        "//tests/weights:scratch",
    ],
)
