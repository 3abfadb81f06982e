load("@platforms//host:constraints.bzl", "HOST_CONSTRAINTS")
load("@rules_cc//cc:defs.bzl", "cc_binary")

# For revenant_model, which uses it from other workspaces.
cc_binary(
    name = "embed_model",
    srcs = ["embed_model.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//base:file_io",
        "//export:load_model",
        "//export/rvn",
        "//graph",
        "//runtime:parts",
    ],
)

config_setting(
    name = "optimized",
    values = {"compilation_mode": "opt"},
    visibility = ["//:__subpackages__"],
)

config_setting(
    name = "sanitized",
    define_values = {"revenant_sanitizer": "on"},
    visibility = ["//:__subpackages__"],
)

constraint_setting(name = "compatibility")

# No platform has this, so a target that asks for it is skipped. The offline copy of @platforms cannot load its own.
constraint_value(
    name = "incompatible",
    constraint_setting = ":compatibility",
    visibility = ["//:__subpackages__"],
)

config_setting(
    name = "gcc_on_windows",
    constraint_values = [
        "@platforms//os:windows",
        "@platforms//cpu:x86_64",
    ],
    visibility = ["//:__subpackages__"],
)

# Whether this machine can run what is being built.
config_setting(
    name = "for_the_host",
    constraint_values = HOST_CONSTRAINTS,
    visibility = ["//visibility:public"],
)
