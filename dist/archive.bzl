"""Packs the public libraries and the command into a relocatable archive."""

def _archive_impl(ctx):
    # buildifier: disable=native-cc-common
    # buildifier: disable=native-cc-info
    merged = cc_common.merge_cc_infos(cc_infos = [library[CcInfo] for library in ctx.attr.libraries])
    headers = [header for header in merged.compilation_context.headers.to_list() if header.is_source]
    objects = [
        library.pic_static_library or library.static_library
        for linker_input in merged.linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
    ]
    files = {target.files.to_list()[0]: folder for target, folder in ctx.attr.files.items()}
    files.update({header: "include/revenant/" + header.dirname for header in headers})

    arguments = ctx.actions.args().add(ctx.outputs.out).add(ctx.executable.command)
    for file, folder in files.items():
        arguments.add_all([file, folder])
    arguments.add("--").add_all(objects)
    ctx.actions.run(
        executable = ctx.file._script,
        arguments = [arguments],
        inputs = files.keys() + objects + [ctx.executable.command],
        outputs = [ctx.outputs.out],
        use_default_shell_env = True,
        mnemonic = "RevenantArchive",
    )

archive = rule(
    implementation = _archive_impl,
    attrs = {
        "command": attr.label(executable = True, cfg = "target"),
        "files": attr.label_keyed_string_dict(allow_files = True, doc = "Each file's folder in the archive."),
        # buildifier: disable=native-cc-info
        "libraries": attr.label_list(providers = [CcInfo]),
        "out": attr.output(),
        "_script": attr.label(default = "pack.sh", allow_single_file = True),
    },
)
