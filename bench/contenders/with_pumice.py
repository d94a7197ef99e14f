"""Pumice, through `pumice.compile`."""

import dataclasses
import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch

import pumice
from bench.measure import (
    Measurement,
    Result,
    Settings,
    check_and_time,
    compare,
    durations,
    gpu_clock_mhz,
    time_calls,
)
from bench.suite import CASES, GROUP_OF_ROW
from bench.suite.language import DECODE_STEPS, LANGUAGE_MODELS, PROMPT_TOKENS
from bench.suite.primitives import PRIMITIVES, Resident, resident_case

type Precision = Literal["fp32", "fp16"]


def prepare(row: str, precision: Precision, tier: Literal["plain"] | None = None) -> Measurement:
    device = pumice.Device(tier=tier)
    group = GROUP_OF_ROW[row]
    preparers = {"language": _prepare_language, "primitives": _prepare_primitive}
    measure = preparers.get(group, _prepare_model)(row, precision, device)
    return lambda settings: measure(settings) | {"device": f"{device.info.name}, {device.info.driver}"}


def prepare_tuned(row: str) -> Measurement:
    """In fp16, with a cache of its own so that the winners do not reach the other columns."""
    os.environ["PUMICE_CACHE_DIR"] = str(Path.cwd())
    case = CASES[row]()
    model = pumice.compile(case.module, case.inputs, precision="fp16")
    check = check_and_time(lambda: model(*case.inputs), case.expected(), "fp16")

    def measure(settings: Settings) -> Result:
        tuning = model.tune(*case.inputs)
        return (
            check(settings)
            | {"rejected_rounds": tuning.rejected_rounds}
            | _describe(model, case.inputs, settings)
        )

    return measure


def _describe(model: pumice.Model, inputs: Sequence[Any], settings: Settings, suffix: str = "") -> Result:
    """Saves a profile if one is wanted, and returns the counts of the last run."""
    stats = model.stats
    if settings.profiles:
        dispatches = [dataclasses.asdict(each) for each in model.profile(*inputs)]
        lines = ",\n".join(map(json.dumps, dispatches))
        Path(f"{settings.profiles}{suffix}.json").write_text(f"[\n{lines}\n]\n")
    names = ("dispatches", "barriers", "pipelines", "weight_bytes", "activation_bytes", "live_bytes")
    return {name: getattr(stats, name) for name in names}


def _prepare_model(row: str, precision: Precision, device: pumice.Device) -> Measurement:
    case = CASES[row]()
    model = pumice.compile(case.module, case.inputs, precision=precision, device=device)
    bound = "int8" if GROUP_OF_ROW[row] == "int8" else precision
    measure = check_and_time(lambda: model(*case.inputs), case.expected(), bound)
    return lambda settings: measure(settings) | _describe(model, case.inputs, settings)


def _prepare_language(row: str, precision: Precision, device: pumice.Device) -> Measurement:
    from generate_text import compile_language_model

    shape = LANGUAGE_MODELS[row]
    module = shape.build()
    tokens = torch.randint(shape.vocabulary, (1, PROMPT_TOKENS))
    last_tokens = torch.tensor([DECODE_STEPS - 1, PROMPT_TOKENS - 1])
    expected = module(tokens, use_cache=False, logits_to_keep=last_tokens).logits[0]
    model = compile_language_model(module, PROMPT_TOKENS + 1, precision=precision, device=device)
    prompt = (tokens, torch.tensor(0))
    steps = [
        (tokens[:, position, None].contiguous(), torch.tensor(position)) for position in range(DECODE_STEPS)
    ]

    def decode() -> Any:
        for step in steps:
            logits = model(*step)
        return logits

    model(*prompt)
    model(*steps[0])

    def measure(settings: Settings) -> Result:
        prompt_ms = time_calls(lambda: model(*prompt), settings)["ms"]
        # A copy, since a result that is kept uses up one of the two buffers that the model can lend.
        after_prompt = model(*prompt).clone()
        prompt_counts = _describe(model, prompt, settings, ".prompt")
        model.reset_state()
        decoding = time_calls(decode, settings)
        return {
            "prompt_tokens_per_s": 1e3 * PROMPT_TOKENS / prompt_ms,
            "decode_tokens_per_s": 1e3 * DECODE_STEPS / decoding["ms"],
            "clock_mhz": decoding["clock_mhz"],
            "prompt_dispatches": prompt_counts["dispatches"],
            **compare([decode(), after_prompt], expected, precision),
            **_describe(model, steps[-1], settings, ".step"),
        }

    return measure


def _prepare_primitive(row: str, precision: Precision, device: pumice.Device) -> Measurement:
    """Times the operation's own kernels on the device, without the harness around them."""
    case = resident_case(PRIMITIVES[row], torch.float16 if precision == "fp16" else torch.float32)
    model = pumice.compile(case.module, case.inputs, device=device)
    moved_bytes = case.module.moved_bytes()
    index, value = case.inputs
    reference = case.module.float()
    reference(index, value.float())
    expected = [reference.result[reference.positions.unbind()]]
    model(*case.inputs)

    def kernel_us() -> float:
        dispatches = model.profile(*case.inputs)
        return sum(each.duration_us for each in dispatches if not Resident.is_harness(each.sources))

    def measure(settings: Settings) -> Result:
        durations(lambda: model(*case.inputs), settings.warmup, at_least=1)
        microseconds = statistics.median(kernel_us() for _ in range(5))
        return {
            "ms": microseconds / 1e3,
            "gb_per_s": moved_bytes / microseconds / 1e3,
            "tflop_per_s": PRIMITIVES[row].flops / microseconds / 1e6 or None,
            "clock_mhz": gpu_clock_mhz(),
            **compare(model(*case.inputs), expected, precision),
            **_describe(model, case.inputs, settings),
        }

    return measure
