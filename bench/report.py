"""Results as JSON, as a line of text, and as the tables and chart of docs/performance.md."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.measure import Result
from bench.suite import GROUPS

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "bench/results/h100.json"
PEERS_MEASURED_APART = ROOT / "bench/results/h100_peers.json"
PAGE = ROOT / "docs/performance.md"

type Results = dict[tuple[str, str], Result]


@dataclass(frozen=True)
class Table:
    groups: tuple[str, ...]
    contenders: str  # A regular expression.
    metrics: tuple[tuple[str, str], ...] = (("ms", ""),)  # Each key, and what follows the contender's name.


TABLES = {
    "latency": Table(("models",), "(?!.*-(plain|loading|interfaces)).*"),
    "plain": Table(("models",), ".*-plain"),
    "int8": Table(("int8",), ".*"),
    "language": Table(
        ("language",), ".*", (("prompt_tokens_per_s", "prompt"), ("decode_tokens_per_s", "decode"))
    ),
    "extra": Table(("extra",), "(?!.*-interfaces).*"),
    "interfaces": Table(
        ("models", "extra"),
        ".*-interfaces",
        (("python_ms", "Python, ms"), ("cpp_ms", "C++, ms"), ("c_ms", "C, ms"), ("run_s", "`pumice run`, s")),
    ),
    "primitives": Table(
        ("primitives",), ".*", (("ms", "ms"), ("gb_per_s", "GB/s"), ("tflop_per_s", "TFLOP/s"))
    ),
    "loading": Table(
        ("models",),
        ".*",
        (("cold_load_s", "cold, s"), ("cached_load_s", "cached, s"), ("peak_host_mib", "MiB")),
    ),
}


def read(path: Path) -> Results:
    results = json.loads(path.read_text()) if path.exists() else []
    return {(result["row"], result["contender"]): result for result in results}


def merge(path: Path, results: Iterable[Result]) -> None:
    """Adds results to a file, in place of older ones for the same row and contender."""
    merged = read(path) | {(result["row"], result["contender"]): result for result in results}
    lines = [
        json.dumps(
            {
                key: float(f"{value:.4g}") if isinstance(value, float) else value
                for key, value in result.items()
            }
        )
        for result in merged.values()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    draft.replace(path)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 or isinstance(value, int) else f"{value:#.3g}"


def summary(result: Result) -> str:
    head = f"{result['row']:24}{result['contender']:16}"
    if "failure" in result:
        return f"{head}FAILED {result['failure']}"
    unshown = ("runs", "pipelines", "weight_bytes", "activation_bytes", "live_bytes")
    figures = [
        f"{key}={number(value)}"
        for key, value in result.items()
        if type(value) in (int, float) and key not in unshown
    ]
    return head + ("WRONG " if result.get("right") is False else "") + " ".join(figures)


def _cell(result: Result, metric: str) -> str:
    if result.get(metric) is None:
        return "fails" if "failure" in result and metric == "ms" else ""
    return (
        number(result[metric])
        + (" (wrong)" if result.get("right") is False else "")
        + ("\\*" if result.get("apart") else "")
    )


def markdown(table: Table, results: Results) -> str:
    rows = [row for group in table.groups for row in GROUPS[group]]
    names = dict.fromkeys(
        name for row, name in results if row in rows and re.fullmatch(table.contenders, name)
    )
    columns = {
        label if label and len(names) == 1 else f"{name} {label}".strip(): [
            _cell(results.get((row, name), {}), metric) for row in rows
        ]
        for name in sorted(names, key=lambda name: (not name.startswith("pumice"), name))
        for metric, label in table.metrics
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    if not columns:
        return "Not measured."
    body = [line for line in zip(rows, *columns.values(), strict=True) if any(line[1:])]
    lines = [("", *columns), ("---", *["---:"] * len(columns)), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def failures(results: Results) -> str:
    lines = [
        f"- {name} on {row}: `{result['failure'][:160].replace('`', '')}`"
        for (row, name), result in results.items()
        if "failure" in result
    ]
    return "\n".join(lines) or "None."


def _slowness(result: Result) -> float:
    """Lets a peer be shown at its best, where it was measured twice."""
    if "decode_tokens_per_s" in result:
        return float(1e3 / result["decode_tokens_per_s"])
    return float(result.get("ms", math.inf))


def publish(files: Sequence[Path]) -> None:
    from bench.chart import latency_chart

    for file in files:
        merge(PUBLISHED, json.loads(file.read_text()))
    results = read(PUBLISHED)
    for key, apart in read(PEERS_MEASURED_APART).items():
        if _slowness(apart) < _slowness(results.get(key, {})):
            results[key] = apart | {"apart": True}
    sections = {name: markdown(table, results) for name, table in TABLES.items()} | {
        "failures": failures(results)
    }
    pattern = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(
        pattern.sub(lambda match: f"{match[1]}{sections[match[2]]}\n{match[3]}", PAGE.read_text())
    )
    latency_chart(results, PAGE.with_suffix(".svg"))
