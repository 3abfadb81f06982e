# For builds with --noenable_bzlmod. tools/bazel supplies the repositories that MODULE.bazel names.
workspace(name = "revenant")
