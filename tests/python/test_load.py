import pickle
import sys

import numpy as np
import pytest
import torch

import pumice
from support import DIGITS, assert_matches, run_command

SAMPLE, EXPECTED = np.load(DIGITS / "sample.npy"), torch.from_numpy(np.load(DIGITS / "expected.npy"))
PREAMBLE = f"""
import sys, numpy as np, pumice
model, sample = pumice.load({str(DIGITS / "model.pte")!r}), np.load({str(DIGITS / "sample.npy")!r})
"""


def run_script(text):
    return run_command(sys.executable, "-c", PREAMBLE + text, timeout=120).strip()


def test_the_demo_model_is_right(each_tier):
    assert_matches(pumice.load(DIGITS / "model.pte", each_tier)(SAMPLE), EXPECTED)


def test_load_needs_numpy_alone():
    assert run_script("print(model(sample).argmax(), 'torch' in sys.modules)") == "7 False"


def test_a_model_describes_itself():
    (image,) = pumice.load(DIGITS / "model.pte").method("forward").info.inputs
    assert (image.kind, image.dtype, image.max_shape) == ("tensor", "float32", (1, 1, 8, 8))
    with pytest.raises(pumice.InvalidArgumentError, match="no method 'decode'; it has forward"):
        pumice.load(DIGITS / "model.pte").method("decode")


def test_export_writes_a_standard_file(tmp_path):
    layer, path = torch.nn.Linear(4, 3), tmp_path / "modèle final.pt2"
    pumice.export(layer, torch.randn(2, 4), path, ({0: torch.export.Dim.AUTO},))
    x = torch.randn(9, 4)
    assert_matches(pumice.load(path)(x), layer(x))
    assert_matches(torch.export.load(path).module()(x), layer(x))
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_export_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.pt2"
    path.write_text("old")
    with pytest.raises(pumice.UnsupportedError):
        pumice.export(torch.rand_like, torch.zeros(2), path)
    with pytest.raises(pumice.FileError, match="absent"):
        pumice.export(torch.relu, torch.zeros(2), tmp_path / "absent" / "model.pt2")
    assert path.read_text() == "old"


def test_a_bad_file_is_a_typed_error(tmp_path):
    with pytest.raises(pumice.FileError, match=r"absent\.pte"):
        pumice.load(tmp_path / "absent.pte")
    with pytest.raises(pumice.InvalidModelError):
        pumice.load(DIGITS / "sample.npy")


def test_a_model_pickles_by_its_file_and_options(tiers, monkeypatch, tmp_path):
    monkeypatch.chdir(DIGITS)
    model = pumice.load("model.pte", tiers["plain"], "fp16")
    monkeypatch.chdir(tmp_path)
    data = pickle.dumps(model)
    copy = pickle.loads(data)
    assert len(data) < 1000
    assert copy.device.tier == "plain"
    np.testing.assert_array_equal(copy(SAMPLE), model(SAMPLE))


def test_a_compiled_model_says_how_to_pickle_it():
    with pytest.raises(pumice.UnsupportedError, match=r"pumice\.export"):
        pickle.dumps(pumice.compile(torch.relu, torch.zeros(2)))


@pytest.mark.parametrize(("method", "expected"), [("spawn", "7"), ("fork", "does not survive a fork")])
def test_workers_run_a_model_or_say_why_not(method, expected):
    script = f"""
import multiprocessing
with multiprocessing.get_context({method!r}).Pool(1) as pool:
    try:
        print(pool.apply_async(model, [sample]).get(30).argmax())
    except pumice.Error as error:
        print(error)
"""
    assert expected in run_script(script)


def test_ctrl_c_stops_loading(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pumice._progress.ProgressLine.__call__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pumice.load(DIGITS / "model.pte")
