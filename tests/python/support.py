"""Comparisons with PyTorch, and files that tests share."""

import copy
import importlib.util
import re
import subprocess
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

import pumice

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "digits"

# Bounds on the relative L2 error.
TOLERANCE = {torch.float64: 1e-4, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 2e-2}
FP16 = TOLERANCE[torch.float16]


def assert_matches(actual, expected, tolerance=None):
    """Nesting, shapes, dtypes, integers, NaNs and infinities must be equal, and other numbers close."""
    actual_leaves, actual_tree = pytree.tree_flatten(actual)
    expected_leaves, expected_tree = pytree.tree_flatten(expected)
    assert actual_tree == expected_tree
    for got, wanted in zip(actual_leaves, expected_leaves, strict=True):
        if not isinstance(wanted, torch.Tensor):
            assert got == wanted
            continue
        got, wanted = torch.as_tensor(got), wanted.detach()
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        close = wanted.isfinite() & wanted.is_floating_point()
        torch.testing.assert_close(got[~close], wanted[~close], rtol=0, atol=0, equal_nan=True)
        if close.any():
            error = (got[close].double() - wanted[close].double()).norm()
            bound = (tolerance or TOLERANCE[wanted.dtype]) * wanted[close].double().norm()
            assert error <= bound, f"got {got}, expected {wanted}"


def check(function, *args, tolerance=None, **options):
    """Compiles a function or module with `options`, compares one run with PyTorch, and returns the model."""
    model = pumice.compile(function, args, **options)
    actual = model(*copy.deepcopy(args))
    with torch.no_grad():
        expected = function(*copy.deepcopy(args))
    assert_matches(actual, expected, tolerance or (FP16 if options.get("precision") == "fp16" else None))
    return model


def run_command(*command, **options):
    """Returns what the command prints. It must succeed."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def sample_photo():
    """A flower, from the images that scikit-learn installs."""
    return Path(importlib.util.find_spec("sklearn").origin).parent / "datasets" / "images" / "flower.jpg"
