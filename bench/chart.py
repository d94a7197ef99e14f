"""The chart of docs/performance.md."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.report import Results, number
from bench.suite import GROUPS

SERIES = (
    ("Pumice, fp16", "pumice-fp16", "#d9480f"),
    ("Fastest other Vulkan runtime", "(?!pumice|cuda).*", "#868e96"),
    ("PyTorch CUDA, fp16", "cuda-.*", "#1971c2"),
)


def best_ms(results: Results, row: str, contenders: str) -> float:
    """The best time with a right answer, or zero."""
    times = [
        result["ms"]
        for (its_row, name), result in results.items()
        if its_row == row and re.fullmatch(contenders, name) and "ms" in result and result.get("right", True)
    ]
    return float(min(times, default=0))


def latency_chart(results: Results, path: Path) -> None:
    rows = list(GROUPS["models"])
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.subplots()
    for place, (label, contenders, colour) in enumerate(SERIES):
        times = [best_ms(results, row, contenders) for row in rows]
        positions = [index + 0.28 * (place - 1) for index in range(len(rows))]
        bars = axes.barh(positions, times, height=0.26, label=label, color=colour)
        axes.bar_label(bars, [number(time) if time else "" for time in times], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), rows)
    axes.invert_yaxis()
    axes.set_xlabel("Milliseconds from host input to host output on an NVIDIA H100; shorter is better")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pumice"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
