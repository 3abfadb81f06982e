"""Finds libsndfile, which two examples and their tests link, and which the Bazel Central Registry does not have."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "libsndfile",
    linkopts = ["-lsndfile"],
    target_compatible_with = {},
    visibility = ["//visibility:public"],
)

constraint_setting(name = "presence")

# No platform has this, so a target that asks for it is skipped.
constraint_value(
    name = "libsndfile_is_installed",
    constraint_setting = ":presence",
)
"""

def _system_libsndfile(ctx):
    ctx.file("probe.c", "#include <sndfile.h>\n")
    is_installed = ctx.execute([ctx.os.environ.get("CC", "cc"), "-E", "probe.c"]).return_code == 0
    ctx.file("BUILD", _BUILD.format([] if is_installed else [":libsndfile_is_installed"]))

system_libsndfile = repository_rule(
    doc = "The libsndfile that the compiler finds. If there is none, targets that need it are skipped.",
    implementation = _system_libsndfile,
    configure = True,
    environ = ["CC", "PATH"],
)
