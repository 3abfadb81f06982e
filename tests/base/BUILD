load("//bazel:rules.bzl", "revenant_test")

revenant_test(
    name = "base_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//base:crc32c",
        "//base:file_io",
        "//base:thread_pool",
        "//base:zip",
        "//tests/weights:scratch",
        "@zlib",
    ],
)
