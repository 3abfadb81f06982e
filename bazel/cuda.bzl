"""Finds the CUDA Toolkit and cuDNN. The build takes nvcc and headers from them, and links nothing."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(
        [
            "cudnn/*.h",
            "include/*.h",
            "include/*.hpp",
            "include/crt/**",
            "include/nv/**",
        ],
        allow_empty = True,
    ),
    includes = [
        "cudnn",
        "include",
    ],
)

constraint_setting(name = "cuda")

# No platform has this, so a target that asks for it is skipped.
constraint_value(
    name = "usable",
    constraint_setting = ":cuda",
)

exports_files(["version.txt"])
"""

def _first_with(ctx, folders, file):
    for folder in folders:
        if folder and ctx.path(folder + "/" + file).exists:
            return folder
    return None

def _find(ctx):
    """The toolkit's folder, cuDNN's header folder and nvcc's version; or why they are unusable."""
    environ = ctx.os.environ
    if environ.get("REVENANT_CUDA") == "off":
        return struct(missing = "it was turned off with REVENANT_CUDA=off")
    nvcc = ctx.which("nvcc")
    on_path = str(nvcc.realpath.dirname.dirname) if nvcc else None
    named = environ.get("CUDA_HOME") or environ.get("CUDA_PATH")
    home = _first_with(ctx, [named] if named else [on_path, "/usr/local/cuda", "/opt/cuda"], "bin/nvcc")
    if not home:
        return struct(missing = "no CUDA Toolkit was found; set CUDA_HOME")
    version = ctx.execute([home + "/bin/nvcc", "--version"]).stdout
    if "release 13." not in version or not ctx.path(home + "/include/cublas_v2.h").exists:
        return struct(missing = "the toolkit that was found is not CUDA 13 with cuBLAS; set CUDA_HOME")
    folders = [root + "/include" for root in [environ.get("CUDNN_HOME"), home, "/usr"] if root]
    cudnn = _first_with(ctx, folders + ["/usr/include/%s-linux-gnu" % machine for machine in ["x86_64", "aarch64"]], "cudnn_adv.h")
    if not cudnn:
        return struct(missing = "cuDNN 9 was not found; set CUDNN_HOME")
    return struct(missing = "", home = home, cudnn = cudnn, version = version)

def _cuda_toolkit(ctx):
    found = _find(ctx)
    if not found.missing:
        ctx.symlink(found.home + "/include", "include")
        for header in ctx.path(found.cudnn).readdir():
            if header.basename.startswith("cudnn"):
                ctx.symlink(header, "cudnn/" + header.basename)
    ctx.file("version.txt", getattr(found, "version", ""))
    ctx.file("BUILD", _BUILD)
    ctx.file("toolkit.bzl", "CUDA_HOME = %r\nCUDA_MISSING = %r\nNEEDS_CUDA = %r\n" % (
        getattr(found, "home", ""),
        found.missing,
        ["@revenant_cuda//:usable"] if found.missing else [],
    ))

cuda_toolkit = repository_rule(
    doc = "Declare it with the name revenant_cuda.",
    implementation = _cuda_toolkit,
    configure = True,
    environ = ["CUDA_HOME", "CUDA_PATH", "CUDNN_HOME", "PATH", "REVENANT_CUDA"],
    local = True,
)
