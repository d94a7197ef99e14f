"""Pumice on exported files: loading, and each of its interfaces."""

import json
import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pumice
from bench.measure import Measurement, Result, Settings, compare, gpu_clock_mhz, output_of, time_calls
from bench.suite import CASES
from bench.suite.case import Case

MODEL = "model.pt2"


def _export(case: Case) -> list[str]:
    """Writes the model and its inputs, and returns the arguments that name them."""
    pumice.export(case.module, case.inputs, MODEL)
    arguments = [MODEL]
    for number, tensor in enumerate(case.inputs):
        np.save(f"input{number}.npy", tensor.numpy())
        arguments += ["--input", f"input{number}.npy"]
    return arguments


def _check_saved(folder: str, expected: Sequence[torch.Tensor], precision: str) -> Result:
    saved = [np.load(f"{folder}/output{number}.npy") for number in range(len(expected))]
    return compare(saved, expected, precision)


def prepare_interfaces(row: str) -> Measurement:
    """In fp16: a call from Python, C++ (which `pumice bench` times) and C, and all of `pumice run`."""
    case = CASES[row]()
    arguments, expected = _export(case), case.expected()
    model = pumice.load(MODEL, precision="fp16")
    model(*case.inputs)

    def measure(settings: Settings) -> Result:
        python = time_calls(lambda: model(*case.inputs), settings)
        options = [*arguments, "--precision", "fp16"]
        timing = ["--warmup", settings.warmup, "--seconds", settings.seconds]
        cpp = json.loads(output_of("pumice", "bench", *options, *timing, "--json"))
        c_ms = output_of("bench_c_call", *arguments, "--fp16", "--seconds", max(settings.warmup, 1e-3))
        start = time.perf_counter()
        output_of("pumice", "run", *options, "--output", "run")
        run_s = time.perf_counter() - start
        checks = [_check_saved(folder, expected, "fp16") for folder in (".", "run")]
        checks.append(compare(model(*case.inputs), expected, "fp16"))
        return {
            "python_ms": python["ms"],
            "cpp_ms": cpp["median_ms"],
            "c_ms": float(c_ms),
            "run_s": run_s,
            "clock_mhz": python["clock_mhz"],
            "right": all(check["right"] for check in checks),
        }

    return measure


def _peak_resident_mib(process_id: int) -> float | None:
    """Linux only. `getrusage` would count the memory of the process that it was forked from."""
    status = Path(f"/proc/{process_id}/status")
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else None


def prepare_loading(row: str) -> Measurement:
    """`pumice bench` in fp32: first with every cache empty, then with them filled."""
    case = CASES[row]()
    arguments, expected = _export(case), case.expected()
    caches = ("PUMICE_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")
    os.environ.update(dict.fromkeys(caches, str(Path.cwd())))

    def load() -> Any:
        command = ["pumice", "bench", *arguments, "--json", "--warmup", "0", "--seconds", "0.1"]
        pipe, peak_mib = subprocess.PIPE, None
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
            while process.poll() is None:
                peak_mib = _peak_resident_mib(process.pid) or peak_mib
                time.sleep(0.02)
            output, errors = process.communicate()
        if process.returncode != 0:
            raise RuntimeError(errors)
        return json.loads(output) | {"peak_mib": peak_mib}

    def measure(_: Settings) -> Result:
        cold, cached = load(), load()
        output_of("pumice", "run", *arguments, "--output", "run")
        return {
            "cold_load_s": (cold["load_ms"] + cold["first_run_ms"]) / 1e3,
            "cached_load_s": (cached["load_ms"] + cached["first_run_ms"]) / 1e3,
            "peak_host_mib": max(cold["peak_mib"] or 0, cached["peak_mib"] or 0) or None,
            "clock_mhz": gpu_clock_mhz(),
            **_check_saved("run", expected, "fp32"),
        }

    return measure
