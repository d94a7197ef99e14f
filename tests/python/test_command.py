import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pumice
from support import DIGITS, run_command

COMMAND = shutil.which("pumice", path=f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}")
MODEL, SAMPLE, EXPECTED = DIGITS / "model.pte", DIGITS / "sample.npy", DIGITS / "expected.npy"
QUICKLY = ["--warmup", "0", "--runs", "3"]


def report(*arguments):
    return json.loads(run_command(COMMAND, *arguments, "--json"))


def failure(*arguments):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("change", "version"),
    [
        (np.asfortranarray, (2, 0)),
        (lambda x: x.astype(">f4"), (3, 0)),
        (lambda x: x.astype("float64"), (1, 0)),
    ],
)
def test_run_gives_one_result_however_the_input_was_saved(tmp_path, change, version):
    with (tmp_path / "entrée 1.npy").open("wb") as file:
        np.lib.format.write_array(file, change(np.load(SAMPLE)), version)
    run_command(COMMAND, "run", "-i", tmp_path / "entrée 1.npy", MODEL, "-o", tmp_path / "new" / "out")
    run_command(COMMAND, "run", MODEL, "-i", SAMPLE, "-o", tmp_path / "clean.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "new/out/output0.npy"), np.load(tmp_path / "clean.npy"))
    np.testing.assert_allclose(np.load(tmp_path / "clean.npy"), np.load(EXPECTED), atol=1e-5)


def test_run_steps_through_a_series_and_takes_numbers(tmp_path):
    class Total(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2, dtype=torch.int32))

        def forward(self, x, scale):
            return self.total.add_(x) * scale

    path, series = tmp_path / "total.pt2", tmp_path / "x.npy"
    pumice.export(Total(), (torch.ones(2, dtype=torch.int32), 3), path, (None, torch.export.Dim.DYNAMIC))
    np.save(series, np.array([[1, 2], [3, 4], [5, 6]]))
    assert "-18 -24" in run_command(COMMAND, "run", path, "--steps", "-i", series, "-i", "-2")
    assert "must be an integer" in failure("run", path, "--steps", "-i", series, "-i", "two")
    np.save(series, np.array([1, 2**31]))
    assert "input 'x' is int64[2], but the model expects int32[2]: the element 2147483648" in failure(
        "run", path, "-i", series
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.pte"], "cannot read absent.pte"),
        (["run", DIGITS], "directory"),
        (["run", SAMPLE], "a NumPy array, not a .pte"),
        (["run", MODEL], "takes (float32[1, 1, 8, 8]), but 0 inputs"),
        (["run", MODEL, "-i", MODEL], "not a .npy file"),
        (["run", MODEL, "-i", EXPECTED], "input 0 is float32[1, 10]"),
        (["run", MODEL, "-i", SAMPLE, "-o", MODEL], "cannot create the folder"),
        (["run", MODEL, "-i", SAMPLE, "--expect", SAMPLE], "holds float32[1, 1, 8, 8]"),
        (["bench", MODEL, "--expect", EXPECTED, *QUICKLY], "output 0 is wrong"),
        (["bench", MODEL, "--method", "decode"], "no method 'decode'"),
        (["bench", MODEL, "--precision", "fp8"], "fp8"),
        (["bench", MODEL, "--device", "no such card"], "no such card"),
        (["fly"], "fly"),
    ],
)
def test_bad_input_gives_status_one_and_one_line(arguments, message):
    assert message in failure(*arguments)


def test_bench_checks_the_output_that_it_times():
    result = report("bench", MODEL, "-i", SAMPLE, "--expect", EXPECTED, *QUICKLY)
    counts = [
        result[key]
        for key in ("matches", "runs", "waits", "recordings_while_timed", "allocations_while_timed")
    ]
    assert counts == [True, 3, 1, 0, 0]


def test_profile_names_operators_and_writes_a_trace(tmp_path):
    dispatches = report("profile", MODEL, "--trace", tmp_path / "trace.json", *QUICKLY)["dispatches"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(each["share"] for each in dispatches) == pytest.approx(1)
    assert any("conv" in operator for each in dispatches for operator in each["operators"])
    slices = [event for event in events if event["ph"] == "X"]
    assert [each["dur"] for each in slices] == pytest.approx([each["us"] for each in dispatches], abs=0.003)
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in itertools.pairwise(slices))


def test_inspect_needs_no_device_and_lists_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PUMICE_DEVICE", "no such card")
    assert report("inspect", MODEL)["methods"][0]["inputs"][0]["type"] == "float32[1, 1, 8, 8]"
    torch.export.save(torch.export.export(torch.nn.RReLU(), (torch.ones(2),)), tmp_path / "random.pt2")
    assert "unsupported operators: aten.rrelu.default" in failure("inspect", tmp_path / "random.pt2")


def test_inspect_draws_the_plan_and_keeps_names_as_text(tmp_path):
    plan = report("inspect", MODEL, "--graph", tmp_path / "graph.dot")["plan"]
    drawing = (tmp_path / "graph.dot").read_text()
    assert plan["activation_bytes"] > 0
    assert drawing.count(" -> ") > len(plan["dispatches"]) > 0

    hostile = tmp_path / "hostile.pte"
    hostile.write_bytes(MODEL.read_bytes().replace(b"forward", b'"\x1b[2J\xff\\'))
    assert report("inspect", hostile)["methods"][0]["name"] == '"\x1b[2J\ufffd\\'
    assert "\x1b" not in run_command(COMMAND, "inspect", hostile, errors="replace")


def test_devices_tests_every_tier():
    result = report("devices", "--check")
    assert result["device"] in report("devices")
    assert (result["passed"], list(result["tiers"])) == (True, ["full", "plain", "minimum"])
