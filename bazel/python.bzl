"""Installs a pinned Python with nanobind, to build and test the Python package with."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob(["include/**/*.h", "nanobind/include/**", "nanobind/ext/robin_map/include/**"]),
    textual_hdrs = glob(["nanobind/src/*"]),
    copts = ["-fvisibility=hidden", "-fno-strict-aliasing", "-Os"],
    defines = ["NB_DOMAIN=revenant", "NB_COMPACT_ASSERTIONS"] + {defines},
    includes = ["include", "nanobind/include", "nanobind/ext/robin_map/include"],
    linkstatic = True,
)

exports_files(["python"])
"""

def _python_prefix(ctx):
    ctx.read(Label("//:tools/environments/%s.txt" % ctx.attr.environment))  # New pins install anew.
    installed = ctx.execute(
        [ctx.path(Label("//:tools/prefix")), ctx.attr.environment],
        environment = {"PATH": ctx.os.environ.get("REVENANT_PATH", ctx.os.environ["PATH"])},
        timeout = 3600,
    )
    if installed.return_code != 0:
        fail(installed.stderr)
    prefix = installed.stdout.strip()
    python = prefix + "/bin/python"
    version = ctx.execute([python, "-c", "import sys; print(sys.version_info.minor)"]).stdout.strip()
    ctx.symlink("%s/include/python3.%s" % (prefix, version), "include")
    ctx.symlink("%s/lib/python3.%s/site-packages/nanobind" % (prefix, version), "nanobind")
    ctx.file("python", "#!/bin/sh\nexec '%s' \"$@\"\n" % python, executable = True)

    # nanobind can keep to the stable ABI from Python 3.12 on.
    ctx.file("BUILD", _BUILD.format(defines = ["Py_LIMITED_API=0x030C0000"] if int(version) >= 12 else []))

python_prefix = repository_rule(
    doc = "Has the targets :nanobind, which brings Python's headers, and :python.",
    implementation = _python_prefix,
    attrs = {"environment": attr.string(doc = "NAME in tools/environments/NAME.txt.")},
    environ = ["REVENANT_CACHE", "XDG_CACHE_HOME"],
)
