"""Says which defaults of CudaOptions to change.

Usage: advise_defaults.py RESULTS [PATH]...
RESULTS is what `rnn --device cuda` wrote. Each PATH has passed its tests on the same GPU.
"""

import json
import statistics
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

PATHS = ("persistent_kernel", "fusion", "control_flow", "graphs", "pools")
# Two runs of the same work differ by about this much.
NOISE = 1.05


def speed_ups(runs: list[dict[str, Any]], path: str) -> dict[str, float]:
    """For each network, its time with no path over its time with this one. Empty for a path that is not timed."""
    times = {tuple(run["name"].split("/")[:2]): run["real_time"] for run in runs}
    return {network: times[network, "none"] / time for (network, mode), time in times.items() if mode == path}


def verdict(runs: list[dict[str, Any]], path: str, has_passed: bool) -> tuple[bool, str]:
    """Whether the path should be on, and why."""
    if not has_passed:
        return False, "its tests or the cases failed"
    gains = speed_ups(runs, path)
    if not gains:
        return True, "its tests passed, and it only admits more models"
    mean = statistics.geometric_mean(gains.values())
    slower = [f"{network} ({gain:.2f})" for network, gain in gains.items() if gain < 1 / NOISE]
    if slower:
        return False, f"it is {mean:.2f} times as fast in the mean, but slower on {', '.join(slower)}"
    if max(gains.values()) < NOISE:
        return False, "it gains nothing"
    return True, f"it is {mean:.2f} times as fast in the mean, and up to {max(gains.values()):.2f}"


def advice(results: dict[str, Any], passed: Collection[str]) -> list[str]:
    defaults = results["context"]["paths_on_by_default"].split()
    lines = []
    for path in PATHS:
        should_be_on, reason = verdict(results["benchmarks"], path, path in passed)
        action = "keep" if should_be_on == (path in defaults) else "CHANGE to"
        lines.append(f"{path}: {action} {str(should_be_on).lower()}, as {reason}")
    return lines


if __name__ == "__main__":
    print("The defaults are in tensor/cuda_options.h.")
    print("\n".join(advice(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:])))
