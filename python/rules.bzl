"""Builds the wheel, whose two binaries need nothing but glibc."""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//dist:archive.bzl", "static_libraries")

def _portable_binary_impl(ctx):
    libraries = static_libraries(cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]))
    arguments = ctx.actions.args().add(ctx.outputs.out)
    arguments.add(ctx.attr._compiler[platform_common.TemplateVariableInfo].variables["CC"])
    ctx.actions.run(
        executable = ctx.file._script,
        arguments = [arguments.add(ctx.attr.entry).add_all(libraries)],
        inputs = libraries,
        outputs = [ctx.outputs.out],
        use_default_shell_env = True,
        mnemonic = "RevenantPortableLink",
    )

portable_binary = rule(
    implementation = _portable_binary_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "entry": attr.string(doc = "main for a command; otherwise the one symbol that a shared library exports."),
        "out": attr.output(),
        "_compiler": attr.label(default = "@rules_cc//cc:current_cc_toolchain"),
        "_script": attr.label(default = "link.sh", allow_single_file = True),
    },
)

def wheel(name, interpreter, abi, python):
    """A wheel, and NAME_module, the extension module in it.

    Args:
      name: The target's name.
      interpreter: The wheel's Python tag.
      abi: Its ABI tag, which also names the library in //python/native.
      python: An interpreter that has hatchling.
    """
    portable_binary(
        name = name + "_module",
        out = abi + "/_native.so",
        entry = "PyInit__native",
        tags = ["manual"],
        deps = ["//dist:stand_ins", "//python/native:" + abi],
    )
    native.genrule(
        name = name,
        srcs = native.glob(["revenant/**/*.py", "revenant/*.pyi", "revenant/py.typed"]) + [
            name + "_module",
            python,
            "hatch_build.py",
            ":command",
            "//:LICENSE",
            "//:README.md",
            "//:pyproject.toml",
        ],
        outs = ["revenant-0.1.0-%s-%s-manylinux_2_28_x86_64.whl" % (interpreter, abi)],
        cmd = " ".join([
            "REVENANT_MODULE=$(location %s_module)" % name,
            "REVENANT_COMMAND=$(location :command)",
            "$(location %s) -B -m hatchling build --target wheel --directory $(@D) >/dev/null" % python,
        ]),
        tags = ["manual"],
        visibility = ["//:__subpackages__"],
    )
