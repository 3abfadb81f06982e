load("@rules_shell//shell:sh_test.bzl", "sh_test")

# The wheel's tests that need no PyTorch. .ci/check-python runs those in export/.
sh_test(
    name = "package_test",
    srcs = ["//python:with_wheel.sh"],
    args = [
        "$(rootpath //python:wheel)",
        "$(rootpath @python//:python)",
        "-m pytest -q -p no:cacheprovider tests/python/package",
    ],
    data = glob(["package/*.py"]) + [
        "//python:wheel",
        "@python",
    ],
    target_compatible_with = select({
        "//bazel:sanitized": ["//bazel:incompatible"],
        "//conditions:default": [],
    }),
)
