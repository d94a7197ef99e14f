"""A seeded slice of PyTorch's OpInfo database. `make test-opinfo` runs all of it."""

import random

import pytest
import torch

SLICE = {torch.float32: 16, torch.int64: 5, torch.bool: 3}


@pytest.mark.parametrize("dtype", SLICE, ids=str)
def test_a_slice_has_nothing_wrong(dtype, device):
    import opinfo  # The database takes seconds to import.

    entries = random.Random(0).sample(list(opinfo.entries(dtype).values()), SLICE[dtype])
    outcomes = {entry.full_name: opinfo.run_entry(entry, dtype, device, sample_count=4) for entry in entries}
    verdicts = [verdict for verdict, _ in outcomes.values()]
    assert "wrong" not in verdicts, outcomes
    assert verdicts.count("pass") > len(verdicts) / 2, outcomes
