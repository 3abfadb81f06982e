# For builds of the libraries with --noenable_bzlmod. The tests' dependencies are only in MODULE.bazel,
# though tools/bazel supplies them here too.
workspace(name = "revenant")

load("//bazel:dependencies.bzl", "revenant_dependencies")
load("//bazel:libsndfile.bzl", "system_libsndfile")
load("//bazel:python.bzl", "python_prefix")

revenant_dependencies()

system_libsndfile(name = "libsndfile")

python_prefix(
    name = "python",
    environment = "python",
)

python_prefix(
    name = "python311",
    environment = "python311",
)
