#!/usr/bin/env python3
"""Compares Revenant with ONNX Runtime on whole models, on one thread, and prints a table.

Installs ONNX Runtime on first use. Each engine runs in its own process, in alternating rounds,
after a check that both give the same results. Times are processor time, the best of all
rounds. Exits with 1 if a model could not be compared.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from chart import bar_chart
from engines import Figures, Programs, build, check_agreement, measure
from jobs import BenchError, Case, Groups, load_inputs, read_case, write_job

# Each figure's heading, its field, and the factor that gives the heading's unit.
COLUMNS = (
    ("Step, µs", "step_seconds", 1e6),
    ("First result, ms", "first_seconds", 1e3),
    ("Peak memory, MB", "peak_bytes", 1e-6),
)
BATCHES = (1, 8, 20, 50, 100, 250, 1000)


def pair(text: str) -> tuple[str, str]:
    """Splits NAME=VALUE."""
    name, value = text.rsplit("=", 1)
    return name, value


def axis(text: str) -> tuple[str, int]:
    """Splits NAME=AXIS."""
    name, value = pair(text)
    return name, int(value)


def positive(text: str) -> int:
    """A whole number above zero."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        type=Path,
        metavar="MODEL",
        help="an ONNX file, or a folder with model.onnx, inputs.safetensors and a case.json whose"
        ' "state", "stream" and "tolerance" stand for the flags',
    )
    add("--inputs", type=Path, metavar="FILE", help="safetensors; missing inputs are made up")
    add("--state", type=pair, action="append", default=[], metavar="OUT=IN", help="as in revenant run")
    add("--stream", action="append", default=[], metavar="NAME", help="as in revenant run")
    add("--tolerance", type=float, default=2e-4, help="how far floats may differ (%(default)s)")
    add("--rounds", type=positive, default=5, help="rounds for each engine (%(default)s)")
    add("--seconds", type=float, default=0.3, help="the length of a round (%(default)s)")
    add("--chart", type=Path, metavar="FILE", help="also draw the step times as SVG")
    add("--streams", type=positive, metavar="N", help="instead, step N streams, at each batch size")
    add("--period-ms", type=float, default=32, help="a stream's time between steps (%(default)s)")
    add(
        "--batch-axis",
        type=axis,
        action="append",
        default=[],
        metavar="INPUT=AXIS",
        help="with --streams; 0 by default for streamed inputs and state",
    )
    return parser.parse_args()


def processor() -> str:
    """The CPU's name, and its widest vectors on x86."""
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", about)
    vectors = [shown for flag, shown in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in about]
    return ", ".join([name.group(1) if name else "unknown CPU", *vectors[:1]])


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    """Prints aligned Markdown."""
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for row in (headings, rule, *rows):
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        print("| " + " | ".join(cells) + " |")


def report_models(results: list[tuple[str, Figures, Figures]], chart: Path | None) -> None:
    """Prints each model's figures and the geometric means, and draws the chart."""
    peer = results[0][2].engine
    headings = ["Model"]
    rows = [[name + ("*" if ours.engine == "Session::run" else "")] for name, ours, _ in results]
    means = ["Geometric mean"]
    for heading, field, factor in COLUMNS:
        headings += [heading, "Peer", "Ratio"]
        pairs = [(getattr(ours, field), getattr(theirs, field)) for _, ours, theirs in results]
        for row, (a, b) in zip(rows, pairs, strict=True):
            row += [f"{a * factor:.1f}", f"{b * factor:.1f}", f"{b / a:.2f}"]
        means += ["", "", f"{statistics.geometric_mean(b / a for a, b in pairs):.2f}"]
    print(f"The peer is {peer}; a ratio is its figure over Revenant's. One thread of {processor()}.\n")
    print_table(headings, [*rows, means])
    if any(row[0].endswith("*") for row in rows):
        print("\n\\* Has no real-time step, so it is timed through Session::run.")
    if chart:
        ratios = [(name, theirs.step_seconds / ours.step_seconds) for name, ours, theirs in results]
        ratios.append((means[0], statistics.geometric_mean(ratio for _, ratio in ratios)))
        chart.write_text(bar_chart(f"Speed of one step, relative to {peer}", f"One thread of {processor()}", ratios))


def report_streams(name: str, results: dict[int, list[Figures]], streams: int, period_ms: float) -> None:
    """Prints both engines' figures at each batch size, and then at their best."""

    def speeds(both: list[Figures]) -> list[str]:
        return [f"{streams * period_ms / 1e3 / own.step_seconds:,.0f}" for own in both]

    best = [min(column, key=lambda own: own.step_seconds) for column in zip(*results.values(), strict=True)]
    rows = [[f"Streams per core, batch {batch}", *speeds(both)] for batch, both in results.items()]
    rows += [
        ["Streams per core, best batch", *speeds(best)],
        ["Bytes kept per stream", *(f"{own.stream_bytes:,.0f}" for own in best)],
        ["Peak memory per stream, bytes", *(f"{own.peak_bytes / streams:,.0f}" for own in best)],
    ]
    print(f"{streams:,} streams that each step every {period_ms:g} ms, on {processor()}.\n")
    print_table([name, "Revenant", best[1].engine], rows)
    print(f"\nAt their best, the ratio is {best[1].step_seconds / best[0].step_seconds:.2f}.")


def compare_streams(case: Case, programs: Programs, options: argparse.Namespace, folder: Path) -> None:
    """Prints how many streams one core keeps up with, and the memory that each takes."""
    tensors = load_inputs(case, programs.cli)

    def job(batch: int, streams: int) -> Path:
        return write_job(case, tensors, Groups(streams // batch, batch, dict(options.batch_axis)), folder)

    results = {}
    for batch in (size for size in BATCHES if options.streams % size == 0):
        check_agreement(programs, job(batch, 2 * batch), case.tolerance)
        results[batch] = measure(programs, job(batch, options.streams), options.rounds, options.seconds)
    report_streams(case.name, results, options.streams, options.period_ms)


def compare_all(options: argparse.Namespace, folder: Path) -> bool:
    """Whether every model could be compared."""
    programs = build(folder)
    defaults = Case("", Path(), options.inputs, dict(options.state), options.stream, options.tolerance)
    results = []
    complete = True
    for path in options.models:
        try:
            case = read_case(path, defaults)
            if options.streams:
                compare_streams(case, programs, options, folder)
                continue
            job = write_job(case, load_inputs(case, programs.cli), Groups(), folder)
            check_agreement(programs, job, case.tolerance)
            ours, theirs = measure(programs, job, options.rounds, options.seconds)
            results.append((case.name, ours, theirs))
        except (BenchError, OSError, ValueError) as error:
            print(f"{path}: {error}", file=sys.stderr)
            complete = False
    if results:
        report_models(results, options.chart)
    return complete


if __name__ == "__main__":
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        try:
            sys.exit(0 if compare_all(arguments, Path(temporary)) else 1)
        except subprocess.CalledProcessError as failure:
            sys.exit(f"{failure.cmd[0]} failed")
