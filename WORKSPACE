# For builds with --noenable_bzlmod. tools/bazel supplies the repositories that MODULE.bazel names.
workspace(name = "revenant")

load("//bazel:cuda.bzl", "cuda_toolkit")

cuda_toolkit(name = "revenant_cuda")
