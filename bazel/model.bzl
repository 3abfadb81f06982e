"""revenant_model: a model as a C++ library."""

load("@rules_cc//cc:defs.bzl", "cc_library")

_HEADER = """\
#pragma once

#include "revenant/graph/program.h"

namespace {namespace} {{

// The model, whose weights are in this binary.
revenant::Program {function}();

}}  // namespace {namespace}
"""

# The assembler includes the bytes, which takes no time however many they are. They are writable,
# because a program hands out views of its weights.
_SOURCE = """\
#include "{header}"

#include "revenant/export/rvn.h"
#include "{parts}"

#define BYTES ".p2align 6\\n{symbol}_begin: .incbin \\"{model}\\"\\n{symbol}_end:\\n"
#if defined(__ELF__)
asm(".pushsection .data\\n" BYTES ".popsection");
#elif defined(__wasm__)
asm(".section .data.{symbol},\\"\\",@\\n" BYTES
    ".size {symbol}_begin, {symbol}_end - {symbol}_begin\\n.size {symbol}_end, 0");
#else
asm(".data\\n" BYTES ".text");
#endif

// The names are given, because some systems would put an underscore before them.
#pragma GCC visibility push(hidden)
extern std::byte {symbol}_begin[] asm("{symbol}_begin");
extern std::byte {symbol}_end[] asm("{symbol}_end");
#pragma GCC visibility pop

revenant::Program {namespace}::{function}() {{
  link_parts();
  return revenant::internal::load_linked({{{symbol}_begin, {symbol}_end}});
}}
"""

def _sources_impl(ctx):
    arguments = ctx.actions.args().add(ctx.file.src).add(ctx.outputs.model).add(ctx.outputs.parts)
    for kind, pairs in [("state", ctx.attr.state), ("fix", ctx.attr.fixed_inputs)]:
        for key, value in pairs.items():
            arguments.add_all([kind, key, value])
    ctx.actions.run(
        executable = ctx.executable.target_tool or ctx.executable.host_tool,
        arguments = [arguments],
        inputs = [ctx.file.src] + ctx.files.external_data,
        outputs = [ctx.outputs.model, ctx.outputs.parts],
        mnemonic = "RevenantModel",
        progress_message = "Embedding %{input}",
    )
    names = {
        "function": ctx.attr.function,
        "header": ctx.outputs.header.path,
        "model": ctx.outputs.model.path,
        "namespace": ctx.attr.namespace,
        "parts": ctx.outputs.parts.path,
        "symbol": "revenant_model_" + ctx.attr.function,
    }
    ctx.actions.write(ctx.outputs.header, _HEADER.format(**names))
    ctx.actions.write(ctx.outputs.source, _SOURCE.format(**names))

_sources = rule(
    implementation = _sources_impl,
    attrs = {
        "external_data": attr.label_list(allow_files = True),
        "fixed_inputs": attr.string_dict(),
        "function": attr.string(),
        "header": attr.output(),
        "host_tool": attr.label(executable = True, cfg = "exec"),
        "model": attr.output(),
        "namespace": attr.string(),
        "parts": attr.output(),
        "source": attr.output(),
        "src": attr.label(allow_single_file = True),
        "state": attr.string_dict(),
        "target_tool": attr.label(executable = True, cfg = "target"),
    },
)

def revenant_model(name, src, namespace = "models", state = {}, fixed_inputs = {}, external_data = [], **kwargs):
    """A cc_library with a model inside. One that Revenant cannot run fails the build.

    Its header, NAME.h, declares `revenant::Program NAMESPACE::NAME()`. A program that opens no other
    model links only the kernels that this one uses.

    Args:
      name: The target's, header's and function's name.
      src: An ONNX, .rvn or .nam file.
      namespace: The function's namespace.
      state: Maps each output that feeds the next call to the input that it feeds.
      fixed_inputs: Maps inputs of one element to the numbers that replace them.
      external_data: The files that hold an ONNX model's weights, if it has any.
      **kwargs: Passed to cc_library.
    """
    if not name.replace("_", "a").isalnum() or name[0].isdigit():
        fail("revenant_model: the name must be a C++ identifier, but is " + repr(name))
    tool = Label(":embed_model")
    for_the_host = Label(":for_the_host")
    _sources(
        name = name + "_sources",
        # The target's own converter serves where it can run, so that the library is compiled once.
        target_tool = select({for_the_host: tool, "//conditions:default": None}),
        host_tool = select({for_the_host: None, "//conditions:default": tool}),
        src = src,
        external_data = external_data,
        fixed_inputs = {input: str(number) for input, number in fixed_inputs.items()},
        function = name,
        header = name + ".h",
        model = name + ".embedded.rvn",
        namespace = namespace,
        parts = name + ".embedded.inc",
        source = name + ".embedded.cc",
        state = state,
        tags = kwargs.get("tags", []),
        testonly = kwargs.get("testonly"),
    )
    cc_library(
        name = name,
        srcs = [name + ".embedded.cc", name + ".embedded.inc"],
        hdrs = [name + ".h"],
        additional_compiler_inputs = [name + ".embedded.rvn"],
        copts = ["-fvisibility=hidden"] + kwargs.pop("copts", []),
        deps = [Label("//:runtime")],
        **kwargs
    )
