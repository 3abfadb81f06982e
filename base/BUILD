load("//bazel:rules.bzl", "revenant_library")

# Plumbing that knows nothing of tensors. Every layer may use it.
package(default_visibility = ["//:layers"])

revenant_library(
    name = "base",
    srcs = ["text.cc"],
    hdrs = [
        "addressable.h",
        "error.h",
        "limits.h",
        "text.h",
    ],
    runs_once = True,
)

revenant_library(
    name = "crc32c",
    srcs = ["crc32c.cc"],
    hdrs = ["crc32c.h"],
)

revenant_library(
    name = "file_io",
    srcs = ["file_io.cc"],
    hdrs = ["file_io.h"],
    implementation_deps = ["//base/platform:files"],
    runs_once = True,
    deps = [":base"],
)

revenant_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    runs_once = True,
    deps = [
        ":file_io",
        "@nlohmann_json//:json",
    ],
)

revenant_library(
    name = "linking",
    hdrs = ["linking.h"],
)

revenant_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    linkopts = select({
        "@platforms//cpu:wasm32": [],
        "//conditions:default": ["-pthread"],
    }),
    deps = ["@highway//:hwy"],
)

revenant_library(
    name = "utf8",
    hdrs = ["utf8.h"],
)

revenant_library(
    name = "zip",
    srcs = glob(["zip*.cc"]),
    hdrs = glob(["zip*.h"]),
    deps = [
        ":file_io",
        "@zlib",
    ],
)
