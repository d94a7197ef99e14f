"""The benchmark's checks and reports. Its timings are not tested."""

import json
import sys

import numpy as np
import pytest
import torch

import pumice
from bench import report
from bench.measure import compare
from support import ROOT, assert_matches, run_command


@pytest.mark.parametrize(
    ("scale", "precision", "right"),
    [(1.00001, "fp32", True), (1.001, "fp32", False), (1.001, "fp16", True), (np.nan, "fp16", False)],
)
def test_every_output_is_judged_by_its_precision(scale, precision, right):
    expected = [np.ones(3), np.arange(4.0)]
    assert compare([expected[0], expected[1] * scale], expected, precision)["right"] is right


def test_a_table_marks_wrong_failed_and_separate_figures():
    results = {
        ("resnet18", "ncnn-fp16"): {"ms": 1.5, "apart": True},
        ("resnet18", "pumice-fp16"): {"ms": 0.25, "right": True},
        ("resnet50", "pumice-fp16"): {"ms": 1234.5, "right": False},
        ("resnet50", "ncnn-fp16"): {"failure": "timed out"},
    }
    assert report.markdown(report.TABLES["latency"], results).splitlines() == [
        "|  | pumice-fp16 | ncnn-fp16 |",
        "| --- | ---: | ---: |",
        "| resnet18 | 0.250 | 1.50\\* |",
        "| resnet50 | 1,234 (wrong) | fails |",
    ]


def test_tuning_leaves_state_alone():
    class Total(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(40, 24)
            self.register_buffer("total", torch.zeros(9, 24))

        def forward(self, x):
            return self.total.add_(self.layer(x)) + 0

    module, x = Total().requires_grad_(False), torch.randn(9, 40)
    model = pumice.compile(module, x)
    first = model(x)
    tuning = model.tune(x, variants=1)
    assert (tuning.rounds, tuning.rejected_rounds, tuning.kernels) == (1, 0, ())
    assert_matches(model(x), 2 * first)


@pytest.mark.slow
def test_the_command_checks_a_row_and_merges_its_result(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    output = tmp_path / "results.json"
    report.merge(
        output, [{"row": "add_small", "contender": name, "ms": -1} for name in ("pumice-fp16", "other")]
    )
    options = ["--warmup", "0", "--seconds", "0", "--output", output, "--profiles", tmp_path]
    run_command(sys.executable, "-m", "bench", "--rows", "add_small", "--contenders", "pumice-fp16", *options)
    ours, other = json.loads(output.read_text())
    assert ours["right"]
    assert (ours["ms"] > 0, other["ms"]) == (True, -1)
    assert "aten.add" in (tmp_path / "add_small.pumice-fp16.json").read_text()
