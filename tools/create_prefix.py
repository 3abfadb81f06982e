"""Installs conda-forge packages on a machine that has no conda tool.

Usage: create_prefix.py PREFIX PACKAGE_CACHE SPEC...
A SPEC that starts with "alone:" is installed without the packages that it depends on.
"""

from __future__ import annotations

import asyncio
import os
import re
import sys
from pathlib import Path

from rattler import Gateway, Platform, RepoDataRecord, VirtualPackage, install, solve

ALONE = "alone:"


async def newest_build(spec: str) -> RepoDataRecord:
    found = await Gateway().query(["conda-forge"], [Platform.current()], [spec], recursive=False)
    records = [record for group in found for record in group]
    if not records:
        raise SystemExit(f"conda-forge has no {spec}")
    return max(records, key=lambda record: (record.version, record.build_number))


async def create(prefix: Path, package_cache: Path, specs: list[str]) -> None:
    # Rattler wants "name ==version build" where conda takes "name=version=build".
    specs = [re.sub(r"^([^=]+)=([^=]+)=([^=]+)$", r"\1 ==\2 \3", spec) for spec in specs]
    solved = [spec for spec in specs if not spec.startswith(ALONE)]
    records = await solve(["conda-forge"], solved, virtual_packages=VirtualPackage.detect())
    records += [await newest_build(spec.removeprefix(ALONE)) for spec in specs if spec.startswith(ALONE)]
    await install(records, prefix, cache_dir=package_cache, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # The resolver's worker threads can crash the interpreter while it shuts down.
    os._exit(0)
