"""Packs the public libraries and the command into a relocatable archive."""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def static_libraries(info):
    """The archives that a program with this CcInfo links."""
    return [
        library.pic_static_library or library.static_library
        for linker_input in info.linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
    ]

def _archive_impl(ctx):
    public = cc_common.merge_cc_infos(cc_infos = [library[CcInfo] for library in ctx.attr.libraries])
    headers = [header for header in public.compilation_context.headers.to_list() if header.is_source]
    files = {target.files.to_list()[0]: folder for target, folder in ctx.attr.files.items()}
    files.update({
        header: "include/revenant/" + header.dirname
        for header in headers
        if header.owner.workspace_name == ctx.label.workspace_name
    })

    linked = static_libraries(public)
    own = [file for file in linked if file.owner.workspace_name == ctx.label.workspace_name]
    foreign = [file for file in linked if file not in own]
    command = [file for file in static_libraries(ctx.attr.command[CcInfo]) if file not in linked]

    arguments = ctx.actions.args().add(ctx.outputs.out)
    arguments.add(ctx.attr._compiler[platform_common.TemplateVariableInfo].variables["CC"])
    for group in [own, foreign, command]:
        arguments.add_joined(group, join_with = " ", omit_if_empty = False)
    for file, folder in files.items():
        arguments.add_all([file, folder])
    ctx.actions.run(
        executable = ctx.file._script,
        arguments = [arguments],
        inputs = files.keys() + own + foreign + command,
        outputs = [ctx.outputs.out],
        use_default_shell_env = True,
        mnemonic = "RevenantArchive",
    )

archive = rule(
    implementation = _archive_impl,
    attrs = {
        "command": attr.label(providers = [CcInfo], doc = "The library that has the command's main()."),
        "files": attr.label_keyed_string_dict(allow_files = True, doc = "Each file's folder in the archive."),
        "libraries": attr.label_list(providers = [CcInfo]),
        "out": attr.output(),
        "_compiler": attr.label(default = "@rules_cc//cc:current_cc_toolchain"),
        "_script": attr.label(default = "pack.sh", allow_single_file = True),
    },
)
