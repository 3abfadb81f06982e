"""Puts the extension module and the command into the wheel, and builds them first unless Bazel is the caller."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import copy
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

IS_STABLE_ABI = sys.version_info >= (3, 12)


def build_binaries(root: Path, folder: Path) -> tuple[str, str]:
    """Builds the module and the command, and gives their copies in `folder`."""
    targets = ["//python:wheel_module" if IS_STABLE_ABI else "//python:wheel_311_module", "//python:command"]
    # pip's isolated environment would hide the pip that tools/prefix may need.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def bazel(*arguments: str) -> str:
        command = [str(root / "tools" / "bazel"), *arguments]
        return subprocess.run(command, cwd=root, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    try:
        bazel("build", *targets)
        module, command = (copy(root / bazel("cquery", "--output=files", target).strip(), folder) for target in targets)
    finally:
        # pip deletes a clone afterwards, and nothing would use or remove what was built for it.
        is_temporary = root.is_relative_to(Path(tempfile.gettempdir()).resolve())
        bazel(*(["clean", "--expunge"] if is_temporary else ["shutdown"]))
    return str(module), str(command)


class BinariesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        if "REVENANT_MODULE" in os.environ:
            module, command = os.environ["REVENANT_MODULE"], os.environ["REVENANT_COMMAND"]
        else:
            module, command = build_binaries(Path(self.root).resolve(), Path(self.folder.name))
        tags = "cp312-abi3" if IS_STABLE_ABI else "cp311-cp311"
        build_data["tag"] = f"{tags}-manylinux_2_28_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["force_include"][module] = "revenant/_native.abi3.so" if IS_STABLE_ABI else "revenant/_native.so"
        build_data["shared_scripts"][command] = "revenant"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.folder.cleanup()
