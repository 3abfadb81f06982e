"""Stands for rules_cc when tools/bazel runs Bazel 8 or 9.

Those versions download their C++ toolchain, and 9 its C++ rules too, and conda-forge has neither.
These rules do only what the libraries for the CPU and their users need. They check that our BUILD
files and rules work on those versions without a network; a user's own Bazel never sees them.
"""

load(":compiler.bzl", "COMPILER")

_LibraryInfo = provider(
    "What a library and those below it give to their users, each as a depset.",
    fields = ["compile_flags", "headers", "link_flags", "objects"],
)

def _gather(field, own, libraries):
    return depset(own, transitive = [getattr(library[_LibraryInfo], field) for library in libraries])

def _offer_headers(ctx):
    """The files that the library's users may include, and the flags that find them."""
    root = ctx.label.workspace_root
    flags = ["-iquote" + (root or "."), "-iquote%s/%s" % (ctx.bin_dir.path, root)]
    flags += ["-D" + define for define in ctx.attr.defines]
    if not ctx.attr.include_prefix:
        return ctx.files.hdrs, flags
    folder = "_includes/" + ctx.label.name
    links = []
    for header in ctx.files.hdrs:
        path = "/".join([folder, ctx.attr.include_prefix, header.owner.package, header.owner.name])
        links.append(ctx.actions.declare_file(path.replace("//", "/")))
        ctx.actions.symlink(output = links[-1], target_file = header)
    return links, flags + ["-I" + "/".join([ctx.bin_dir.path, root, ctx.label.package, folder])]

def _compile(ctx, source, headers, flags):
    output = ctx.actions.declare_file("_objects/%s/%s.o" % (ctx.label.name, source.owner.name))
    arguments = ctx.actions.args().add("-fPIC").add_all(ctx.fragments.cpp.copts)
    if ctx.var["COMPILATION_MODE"] == "opt":
        arguments.add_all(["-O2", "-DNDEBUG"])
    if source.extension == "cc":
        arguments.add_all(ctx.fragments.cpp.cxxopts)
    arguments.add_all(flags).add_all(ctx.attr.copts).add("-c", source).add("-o", output)
    ctx.actions.run(
        executable = COMPILER,
        arguments = [arguments],
        inputs = depset([source] + ctx.files.additional_compiler_inputs, transitive = [headers]),
        outputs = [output],
        progress_message = "Compiling " + source.short_path,
        use_default_shell_env = True,
    )
    return output

def _library_info(ctx):
    headers, flags = _offer_headers(ctx)
    libraries = ctx.attr.deps + ctx.attr.implementation_deps
    sources = [file for file in ctx.files.srcs if file.extension in ["c", "cc"]]
    private_headers = [file for file in ctx.files.srcs if file not in sources]
    all_headers = _gather("headers", headers + private_headers, libraries)
    all_flags = _gather("compile_flags", flags, libraries)
    objects = [_compile(ctx, source, all_headers, all_flags) for source in sources]
    return _LibraryInfo(
        compile_flags = _gather("compile_flags", flags, ctx.attr.deps),
        headers = _gather("headers", headers, ctx.attr.deps),
        link_flags = _gather("link_flags", ctx.attr.linkopts, libraries),
        objects = _gather("objects", objects + ctx.files.static_library, libraries),
    )

def _cc_library_impl(ctx):
    info = _library_info(ctx)
    return [info, DefaultInfo(files = info.objects)]

def _cc_binary_impl(ctx):
    info = _library_info(ctx)
    program = ctx.actions.declare_file(ctx.label.name)
    arguments = ctx.actions.args().add("-o", program)
    arguments.add("-Wl,--start-group").add_all(info.objects).add("-Wl,--end-group")
    arguments.add_all(info.link_flags).add_all(["-lstdc++", "-lm"])
    ctx.actions.run(
        executable = COMPILER,
        arguments = [arguments],
        inputs = info.objects,
        outputs = [program],
        progress_message = "Linking " + program.short_path,
        use_default_shell_env = True,
    )
    return [DefaultInfo(executable = program)]

_ATTRIBUTES = {
    "additional_compiler_inputs": attr.label_list(allow_files = True),
    "alwayslink": attr.bool(doc = "Every object is linked anyway."),
    "copts": attr.string_list(),
    "defines": attr.string_list(),
    "deps": attr.label_list(providers = [_LibraryInfo]),
    "hdrs": attr.label_list(allow_files = True),
    "implementation_deps": attr.label_list(providers = [_LibraryInfo]),
    "include_prefix": attr.string(),
    "linkopts": attr.string_list(),
    "linkstatic": attr.bool(doc = "Linking is always static."),
    "srcs": attr.label_list(allow_files = [".c", ".cc", ".h", ".inc"]),
    "static_library": attr.label(allow_single_file = [".a"]),
    "strip_include_prefix": attr.string(values = ["", "/"]),
}

cc_library = rule(implementation = _cc_library_impl, attrs = _ATTRIBUTES, fragments = ["cpp"])
cc_binary = rule(implementation = _cc_binary_impl, attrs = _ATTRIBUTES, fragments = ["cpp"], executable = True)
cc_import = cc_library

def cc_test(**_kwargs):
    fail("tools/bazel builds tests only with Bazel 7; unset REVENANT_BAZEL")
