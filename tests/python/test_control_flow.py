import pytest
import torch
from torch._higher_order_ops import scan, while_loop
from torch._higher_order_ops.map import map as map_rows
from torch.export import Dim

import pumice
from exporting import FORMATS, check_file, save, trace

POSITIVE, NEGATIVE = torch.linspace(0.5, 3, 12).view(3, 4), torch.linspace(-3, 1, 12).view(3, 4)
ROWS = ({0: Dim("rows", max=8)},)


def branch(x):
    y = x * 2
    return torch.cond(x.sum() > 0, lambda a, b: a.sin() + b, lambda a, b: a - b.cos(), (x, y)) + y


def nested_branches(x):
    def inner(a):
        return torch.cond(a.max() > 4, lambda b: b + 1, lambda b: b * 3, (a,))

    return torch.cond(x.sum() > 0, inner, lambda a: -a, (x,))


def branch_on_size(x):
    return torch.cond(x.shape[0] > 4, lambda a: a + 1, lambda a: a * 2, (x,))


def mapped(x):
    return map_rows(lambda row, scale: (row * scale).softmax(0), x, x[0] + 1) + 1


def scanned(x):
    def step(total, row):
        total = (total + row).tanh()
        return total, total * 2

    return scan(step, x[0] * 0.5, x)


def fibonacci(x):
    start = (torch.zeros((), dtype=torch.int64), x.clone(), x + 1)
    return while_loop(lambda i, a, b: b.abs().sum() < 100, lambda i, a, b: (i + 1, b.clone(), a + b), start)


def sliced_by_value(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= 12)
    return x.flatten().narrow(0, 0, count) * 2


def assigned_through_mask(x):
    y = x.clone()
    y[x > 0] = x[x > 0] * 2
    return y


BOTH_SIGNS = [(POSITIVE,), (NEGATIVE,), (POSITIVE * 2,)]
SEVERAL_LENGTHS = [(torch.randn(rows, 4),) for rows in (8, 3, 5)]
CASES = [
    (branch, FORMATS, BOTH_SIGNS, None),
    (nested_branches, ["pt2", "portable"], BOTH_SIGNS, None),
    (branch_on_size, ["pt2", "portable"], SEVERAL_LENGTHS, ROWS),
    (mapped, ["pt2", "portable"], SEVERAL_LENGTHS, ROWS),
    (scanned, ["pt2", "portable"], BOTH_SIGNS, None),
    (fibonacci, ["pt2"], [(POSITIVE,), (POSITIVE * 100,), (NEGATIVE,)], None),
    (sliced_by_value, ["pt2", "portable"], BOTH_SIGNS, None),
    (assigned_through_mask, ["pt2"], BOTH_SIGNS, None),
]
DATA_DEPENDENT = {
    "nonzero": lambda x: (x > 0).nonzero() + 1,
    "masked_select": lambda x: x.masked_select(x[0] > 0).exp(),
    "mask_index": lambda x: x[x[:, 0] > 0].sum(1),
    "float_item": lambda x: x * x.max().item(),
    "repeat_interleave": lambda x: torch.repeat_interleave((x[:, 0] > 0).long() * 2),
}


@pytest.mark.parametrize(
    ("function", "format", "calls", "shapes"),
    [
        pytest.param(f, format, *rest, id=f"{f.__name__}-{format}")
        for f, formats, *rest in CASES
        for format in formats
    ],
)
def test_control_flow(tmp_path, function, format, calls, shapes):
    check_file(tmp_path, format, function, *calls, dynamic_shapes=shapes)


@pytest.mark.parametrize(
    ("name", "format"),
    [*((name, "pt2") for name in DATA_DEPENDENT), ("nonzero", "portable"), ("masked_select", "portable")],
)
def test_sizes_and_numbers_that_depend_on_data(tmp_path, name, format):
    check_file(tmp_path, format, DATA_DEPENDENT[name], (POSITIVE,), (NEGATIVE,), (-POSITIVE,))


def test_a_branch_costs_one_more_wait_and_nothing_is_recorded_twice(tmp_path):
    model = check_file(tmp_path, "pt2", branch, *BOTH_SIGNS)
    before = model.stats
    model(NEGATIVE)
    assert (model.stats.waits - before.waits, model.stats.recordings) == (2, before.recordings)


def test_a_number_from_an_input_needs_no_wait_of_its_own(tmp_path):
    def window(x, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start <= 10)
        return x.flatten().narrow(0, start, 2) + 1

    model = check_file(tmp_path, "pt2", window, *[(POSITIVE, torch.tensor([start])) for start in (3, 7, 0)])
    assert model.stats.waits == 3


def test_ctrl_c_stops_an_endless_loop(tmp_path, monkeypatch):
    def forever(x):
        return while_loop(lambda a: a.sum() > 0, lambda a: (a.clone(),), (x,))

    def interrupt(_, stage, done, total):
        if stage == "looping" and done > 20:
            raise KeyboardInterrupt

    monkeypatch.setattr("pumice._progress.ProgressLine.__call__", interrupt)
    model = pumice.load(save(tmp_path, "pt2", trace(forever, (NEGATIVE,))))
    with pytest.raises(KeyboardInterrupt):
        model(POSITIVE)
    assert model(NEGATIVE)[0].equal(NEGATIVE)
