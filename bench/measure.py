"""Checking and timing one contender on one row."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

type Result = dict[str, Any]

# The largest relative L2 error that counts as right. In int8 a last-bit difference can become a step.
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "int8": 5e-2}
# On one core of a virtual machine every wait for the GPU can take 70 us longer, so a timing visits several.
CORES_TRIED = 5


@dataclass(frozen=True)
class Settings:
    warmup: float
    seconds: float
    profiles: Path | None


# What a contender returns once it has compiled. It is called while nothing else runs.
type Measurement = Callable[[Settings], Result]


def durations(run: Callable[[], object], seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < at_least:
        run()
        times.append(time.perf_counter() - start)
    return times


def move_to_core(number: int) -> None:
    """Moves the calling thread without pinning it, so that the threads it starts may run anywhere."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[number * len(cores) // CORES_TRIED]})
        os.sched_setaffinity(0, cores)


def time_calls(run: Callable[[], object], settings: Settings) -> Result:
    """Wall time of a call, after enough of them to raise the GPU's clock."""
    durations(run, settings.warmup, at_least=1)
    times = []
    for turn in range(CORES_TRIED):
        move_to_core(turn)
        times += durations(run, settings.seconds / CORES_TRIED, at_least=1)
    times.sort()
    return {
        "ms": 1e3 * statistics.median(times),
        "p90_ms": 1e3 * times[len(times) * 9 // 10],
        "runs": len(times),
        "clock_mhz": gpu_clock_mhz(),
    }


def output_of(*command: object) -> str:
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        raise RuntimeError(finished.stderr[-400:])
    return finished.stdout


def gpu_clock_mhz() -> int | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=clocks.sm", "--format=csv,noheader,nounits", "--id=0"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()
    return int(answer) if answer.isdigit() else None


def compare(actual: Sequence[Any], expected: Sequence[Any], precision: str) -> Result:
    """The worst relative L2 error over the outputs, and whether it is within the precision's bound."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        reference = np.asarray(theirs, dtype=np.float64)
        difference = np.asarray(ours, dtype=np.float64).reshape(reference.shape) - reference
        errors.append(np.linalg.norm(difference) / np.linalg.norm(reference))
    error = float(np.max(errors))
    return {"error": error if np.isfinite(error) else None, "right": error <= TOLERANCES[precision]}


def check_and_time(run: Callable[[], Sequence[Any]], expected: Sequence[Any], precision: str) -> Measurement:
    """Runs once now, so that compiling is over, and later checks a run that follows the timed ones."""
    run()
    return lambda settings: time_calls(run, settings) | compare(run(), expected, precision)
