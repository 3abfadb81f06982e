"""Builds the two engines' programs, checks that they agree, and times them in turns."""

import array
import dataclasses
import math
import subprocess
from collections.abc import Sequence
from pathlib import Path

from jobs import DTYPES, BenchError, run_json

ROOT = Path(__file__).resolve().parents[2]


@dataclasses.dataclass
class Figures:
    """What one engine took on one job."""

    engine: str
    step_seconds: float
    first_seconds: float
    peak_bytes: float
    stream_bytes: float


@dataclasses.dataclass
class Programs:
    """The engines, ours first, and the `revenant` command."""

    engines: tuple[Path, Path]
    cli: Path


def prefix(name: str) -> Path:
    """The folder of a pinned set of packages, which is installed on first use."""
    return Path(subprocess.check_output([ROOT / "tools/prefix", name], text=True).strip())


def build(folder: Path) -> Programs:
    """Builds the programs. The peer's goes into `folder`, so that Bazel never needs the peer."""
    targets = ["//bench/models:revenant_engine", "//cli:revenant"]
    subprocess.run([ROOT / "tools/bazel", "build", *targets], cwd=ROOT, check=True)
    peers = prefix("peers")
    library = max(peers.glob("lib/python3*/site-packages/onnxruntime/capi/libonnxruntime.so.*"))
    # The package has the library only under its full version, and the loader asks for the first part.
    (folder / "libonnxruntime.so.1").symlink_to(library)
    peer = folder / "onnxruntime_engine"
    command: list[str | Path] = [prefix("toolchain") / "bin/g++", "-std=c++20", "-O2", "-I", ROOT]
    command += ["-idirafter", peers / "include", "-o", peer]
    command += [ROOT / "bench/models/main.cc", ROOT / "bench/models/onnxruntime_engine.cc", library]
    subprocess.run([*command, f"-Wl,-rpath,{folder}:{peers / 'lib'}"], check=True)
    built = ROOT / "bazel-bin"
    return Programs((built / "bench/models/revenant_engine", peer), built / "cli/revenant")


def difference(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The largest difference, relative to the peer's largest magnitude if that is above 1."""
    if len(ours) != len(theirs):
        return math.inf
    gaps = [abs(a - b) for a, b in zip(ours, theirs, strict=True) if a != b]
    if not all(map(math.isfinite, gaps)):
        return math.inf
    return max(gaps, default=0.0) / max([1.0, *(abs(b) for b in theirs if math.isfinite(b))])


def check_agreement(programs: Programs, job: Path, tolerance: float) -> None:
    """Raises unless both engines give the same outputs at every step."""
    ours, theirs = (
        run_json([engine, job, "record", job.with_name(f"{engine.name}_output")])["outputs"]
        for engine in programs.engines
    )
    if not theirs or ours.keys() != theirs.keys():
        raise BenchError(f"cannot compare the outputs {list(ours)} with {list(theirs)}")
    for name, expected in theirs.items():
        values = [
            array.array(DTYPES[output["dtype"]][1], Path(output["file"]).read_bytes())
            for output in (ours[name], expected)
        ]
        allowed = tolerance if expected["dtype"].startswith("float") else 0
        gap = difference(*values)
        if gap > allowed:
            raise BenchError(f"the engines' {name!r} differ by {gap:.3g}; {allowed:g} is allowed")


def measure(programs: Programs, job: Path, rounds: int, seconds: float) -> list[Figures]:
    """Each engine's best figures over alternating rounds, each in a fresh process."""
    reports = [[run_json([engine, job, "time", str(seconds)]) for engine in programs.engines] for _ in range(rounds)]
    keys = [field.name for field in dataclasses.fields(Figures)]
    return [Figures(**{key: min(report[key] for report in own) for key in keys}) for own in zip(*reports, strict=True)]
