"""Builds the engines' programs, and runs them."""

import array
import dataclasses
import math
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclasses.dataclass(frozen=True)
class Shape:
    """A problem that every engine knows by name."""

    group: str
    name: str
    flops: float


@dataclasses.dataclass(frozen=True)
class Engine:
    """A program, and how to run it."""

    program: Path
    variant: str = "float32"
    threads: int = 1
    avx2: bool = False

    def start(self, *words: str | Path) -> "subprocess.Popen[str]":
        """Starts the program."""
        environment = {**os.environ, "OMP_NUM_THREADS": str(self.threads)}
        if self.avx2:
            environment["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        command = [self.program, *words]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def start_timing(self, shape: Shape, seconds: float, output: Path) -> "subprocess.Popen[str]":
        """Starts a process that writes the output, and then prints the time of one run."""
        threads = str(self.threads)
        return self.start("time", shape.name, threads, self.full_variant(), str(seconds), output)

    def full_variant(self) -> str:
        """The variant, with the limit on instructions."""
        return self.variant + ("+avx2" if self.avx2 else "")

    def describe(self) -> str:
        """What the engine says about itself."""
        return finish(self.start("describe", self.full_variant())).strip()

    def shapes(self) -> list[Shape]:
        """Every shape."""
        lines = map(str.split, finish(self.start("shapes")).splitlines())
        return [Shape(group, name, float(flops)) for group, name, flops in lines]

    def output(self, shape: Shape) -> "array.array[float]":
        """The output sequence."""
        file = self.program.with_name("output")
        finish(self.start_timing(shape, 0, file))
        return array.array("f", file.read_bytes())

    def time(self, shape: Shape, seconds: float, copies: int = 1) -> float:
        """The seconds per run, shared over that many processes that run at once."""
        processes = [self.start_timing(shape, seconds, Path(os.devnull)) for _ in range(copies)]
        return 1 / sum(1 / float(finish(process)) for process in processes)


def finish(process: "subprocess.Popen[str]") -> str:
    """What a process prints. Raises if it fails."""
    printed, _ = process.communicate()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return printed


def difference(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The largest difference; infinite if any value is not finite."""
    gaps = [abs(a - b) for a, b in zip(ours, theirs, strict=True)]
    return max(gaps) if all(map(math.isfinite, gaps)) else math.inf


def prefix(name: str) -> Path:
    """The folder of a pinned set of packages, which is installed on first use."""
    return Path(subprocess.check_output([ROOT / "tools/prefix", name], text=True).strip())


def build(folder: Path) -> tuple[Path, Path, Path]:
    """Revenant's, ONNX Runtime's and oneDNN's programs, in `folder`. Bazel never sees the peers."""
    target = "bench/peers/revenant_engine"
    subprocess.run([ROOT / "tools/bazel", "build", target], cwd=ROOT, check=True)
    ours, onnxruntime, onednn = (folder / name for name in ("ours", "onnxruntime", "onednn"))
    ours.symlink_to((ROOT / "bazel-bin" / target).resolve())
    (folder / "revenant").symlink_to(ROOT)
    peers, toolchain = prefix("peers"), prefix("toolchain")
    library = max(peers.glob("lib/python3*/site-packages/onnxruntime/capi/libonnxruntime.so.*"))
    # The loader asks for a name that the package lacks.
    (folder / "libonnxruntime.so.1").symlink_to(library)

    def compile_peer(program: Path, sources: list[str], flags: list[str | Path]) -> "subprocess.Popen[str]":
        command: list[str | Path] = [toolchain / "bin/g++", "-std=c++20", "-O1", "-I", folder]
        command += [ROOT / "bench/peers" / name for name in ("../rnn_problem.cc", "engine.cc", *sources)]
        command += [*flags, f"-Wl,-rpath,{folder}:{peers / 'lib'}", "-o", program]
        return subprocess.Popen(command, text=True)

    onnx: list[str | Path] = [
        "-DONNX_ML=1",
        "-DONNX_NAMESPACE=onnx",
        "-Wl,--copy-dt-needed-entries",
        "-lonnx_proto",
    ]
    compilers = [
        compile_peer(
            onnxruntime,
            ["onnxruntime_engine.cc", "onnx_model.cc"],
            ["-idirafter", peers / "include", library, *onnx],
        ),
        compile_peer(
            onednn,
            ["onednn_engine.cc"],
            ["-idirafter", peers / "include", peers / "lib/libdnnl.so"],
        ),
    ]
    for compiler in compilers:
        finish(compiler)
    return ours, onnxruntime, onednn
