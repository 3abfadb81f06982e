load(":rules.bzl", "portable_binary", "wheel")

exports_files(
    ["with_wheel.sh"],
    visibility = ["//:__subpackages__"],
)

portable_binary(
    name = "command",
    out = "bin/revenant",
    entry = "main",
    tags = ["manual"],
    deps = [
        "//cli:main",
        "//dist:stand_ins",
    ],
)

# For Python 3.12 and later.
wheel(
    name = "wheel",
    abi = "abi3",
    interpreter = "cp312",
    python = "@python//:python",
)

wheel(
    name = "wheel_311",
    abi = "cp311",
    interpreter = "cp311",
    python = "@python311//:python",
)
