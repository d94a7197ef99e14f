"""The kinds of fault that GPU runtimes are prone to, each with a small case."""

import math

import pytest
import torch
import torch.nn.functional as F

import pumice
from support import assert_matches, check

INF, NAN = math.inf, math.nan
randn, tensor = torch.randn, torch.tensor

# Each gives a function and its arguments.
CASES = {
    "edge tiles": lambda: (
        lambda x, w: F.conv2d(x, w, padding=3, groups=96),
        randn(1, 96, 14, 14),
        randn(96, 1, 7, 7),
    ),
    "many rows": lambda: (F.embedding, tensor([0, 16383, 16384, 16385, 30521]), randn(30522, 8)),
    "special values": lambda: (
        lambda x: (x.softmax(1), x.relu()),
        tensor([[1, NAN, 2], [1, INF, 2], [-INF, -INF, -INF]]),
    ),
    "approximations": lambda: (
        lambda x: (F.gelu(x), F.gelu(x, approximate="tanh"), x.tanh(), F.gelu(x[2:4])),
        tensor([-100.0, -14, -2.7, -1.5, 14, 100]),
    ),
    "rounding": lambda: (
        lambda a, b: (
            *(
                torch.div(n, 2, rounding_mode=mode)
                for n in (a, a.long())
                for mode in (None, "floor", "trunc")
            ),
            *(a % -2, torch.fmod(a, -2), (a / 2).round(), torch.atan2(b, b)),
        ),
        tensor([-7.0, 7, -5, 5, 1]),
        torch.zeros(1),
    ),
    "dtypes": lambda: (
        lambda mask, x: (
            mask.bool(),
            mask + x,
            ~mask.bool() | (x > 0),
            mask.to(torch.int8) - 3,
            x.half().exp(),
        ),
        tensor([1, 1, 0, 1, 0]),
        randn(5),
    ),
    "idle lanes": lambda: (lambda x: (x.softmax(-1), x[..., :7].amax(-1)), randn(1, 4, 12) - 200),
    "float16 range": lambda: (
        lambda x, q, mask: (F.rms_norm(x, (2048,)), F.scaled_dot_product_attention(q, q, q, mask)),
        torch.full((1, 4, 2048), 300.0).half(),
        randn(1, 2, 5, 8).half(),
        torch.full((5, 5), torch.finfo(torch.float16).min).triu(1).half(),
    ),
    "barriers in a row": lambda: (lambda a, b: (a.sum(), b.softmax(1)), randn(1, 384), randn(1, 1000)),
    "long loops": lambda: (lambda x: (x.sum(), x.argmax(), x.softmax(0)), torch.rand(300_001)),
    "argument spellings": lambda: (
        lambda x, w: (
            F.conv2d(x, w, padding="valid"),
            F.conv2d(x, w, padding="same", dilation=(2, 1)),
            F.conv2d(x, w, None, [2], [1], [3]),
            F.max_pool2d(x, [2]).sum(-3),
        ),
        randn(1, 3, 12, 13),
        randn(5, 3, 3, 2),
    ),
    "empty tensors": lambda: (lambda a, b: (a + 1, a.T @ b, a.sum(0), a.mean()), randn(0, 4), randn(0, 3)),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CASES)
def test_a_case_matches_pytorch(name, each_tier):
    check(*CASES[name](), device=each_tier)


def test_wide_integers_are_exact_or_refused(each_tier):
    x = tensor([2**40 + 3])
    if each_tier.has_int64:
        check(lambda x: x + 1, x, device=each_tier)
    else:
        with pytest.raises(pumice.Error, match=r"int64|64-bit"):
            check(lambda x: x + 1, x, device=each_tier)


@pytest.mark.parametrize("lowest", [-100000.0, torch.finfo(torch.float32).min])
def test_large_values_survive_fp16_precision(lowest):
    def apply(x, q, mask):
        return F.rms_norm(x, (2048,)), ((q @ q.mT + mask).softmax(-1) @ q)

    mask = torch.full((5, 5), lowest).triu(1)
    check(apply, torch.full((1, 4, 2048), 300.0), randn(1, 2, 5, 8), mask, precision="fp16")


def test_sizes_are_not_frozen_at_the_bound(each_tier):
    def apply(x):
        return (x.relu() + x.shape[0]).mean(0), x.softmax(0), torch.arange(x.shape[0])

    rows = {0: torch.export.Dim("rows", max=256)}
    model = check(apply, randn(256, 5), dynamic_shapes=(rows,), device=each_tier)
    for count in (7, 2, 255):
        x = randn(count, 5)
        assert_matches(model(x), apply(x))


def test_a_parameter_can_be_packed_in_two_ways(each_tier):
    class Shared(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(randn(24, 24))

        def forward(self, x, ids):
            pointwise = F.conv1d(x.T, self.weight[..., None])
            return F.linear(x, self.weight), x @ self.weight, pointwise, F.embedding(ids, self.weight)

    check(Shared(), randn(5, 24), tensor([3, 23]), device=each_tier)


@pytest.mark.parametrize(("sizes", "dimension"), [((4, 15), 1), ((16, 8), 0), ((9, 16), 0)])
def test_a_wrong_input_is_named(sizes, dimension):
    rows = {0: torch.export.Dim("rows", max=8)}
    model = pumice.compile(lambda features: features.sum(1), (randn(8, 16),), dynamic_shapes=(rows,))
    with pytest.raises(pumice.Error, match=rf"(?s)(?=.*features)(?=.*dimension {dimension})"):
        model(randn(sizes))


@pytest.mark.parametrize(
    "function",
    [
        lambda table, ids: F.embedding(ids, table),
        lambda table, ids: table.index_add(0, ids, table[:2]),
        lambda table, ids: table[:, 0].scatter(0, ids, 1.0),
    ],
)
def test_an_index_out_of_range_is_an_error(function, each_tier):
    table, good = randn(10, 3), tensor([9, 0])
    model = check(function, table, good, device=each_tier)
    for bad in (10, -1):
        with pytest.raises(IndexError, match=str(bad)):
            model(table, tensor([0, bad]))
    assert_matches(model(table, good), function(table, good))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [2**19 - 1, 2**19, 2**19 + 1, 602_000])
def test_a_table_around_the_size_of_a_binding(rows, tiers):
    table = torch.nn.Embedding(rows, 64)
    check(table, tensor([0, rows // 2, rows - 2, rows - 1]), device=tiers["minimum"])


@pytest.mark.slow
@pytest.mark.parametrize("rows", [65534, 65535, 65536, 65537])
def test_a_grid_around_the_limit_on_groups(rows, tiers):
    check(lambda x: (x.softmax(1), x.T + 1), randn(rows, 129), device=tiers["minimum"])


@pytest.mark.slow
def test_attention_with_many_heads_and_a_long_sequence():
    x = randn(1, 32, 2048, 8)
    check(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), x)


@pytest.mark.parametrize(("size", "runs"), [(24, 5), pytest.param(256, 100, marks=pytest.mark.slow)])
def test_reused_memory_gives_the_same_bits(size, runs):
    layers = torch.nn.Sequential(*(torch.nn.Conv2d(64, 64, 3, padding=1) for _ in range(3)))
    x = randn(1, 64, size, size)
    model = check(layers, x)
    first = model(x)
    assert all(torch.equal(model(x), first) for _ in range(runs))


def test_equal_work_takes_equal_dispatches():
    def dispatches(layer, *sizes):
        return check(layer, randn(sizes)).stats.dispatches

    flat = torch.nn.Conv2d(8, 8, (1, 3))
    assert (
        dispatches(torch.nn.Conv1d(8, 8, 3), 1, 8, 30)
        == dispatches(flat, 1, 8, 1, 30)
        == dispatches(flat, 16, 8, 1, 30)
    )
