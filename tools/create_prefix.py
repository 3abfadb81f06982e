"""Installs conda-forge packages on a machine that has no conda tool.

Usage: create_prefix.py PREFIX PACKAGE_CACHE SPEC...
"""

from __future__ import annotations

import asyncio
import os
import re
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def create(prefix: Path, package_cache: Path, specs: list[str]) -> None:
    # Rattler wants "name ==version build" where conda takes "name=version=build".
    specs = [re.sub(r"^([^=]+)=([^=]+)=([^=]+)$", r"\1 ==\2 \3", spec) for spec in specs]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=package_cache, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # The resolver's worker threads can crash the interpreter while it shuts down.
    os._exit(0)
