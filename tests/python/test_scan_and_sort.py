"""Scans, sorts and the scatters made of them, at each length and layout that their kernels tell apart."""

import math

import pytest
import torch

import pumice
from support import assert_matches, check


def with_ties(*sizes):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randn(sizes).mul(20).round()


def with_special_values(*sizes):
    x = with_ties(*sizes)
    for start, value in enumerate((math.nan, math.inf, -math.inf, -0.0)):
        x.view(-1)[start::97] = value
    return x


def levels(model):
    return model.stats.barriers + 1


@pytest.mark.parametrize(
    ("sizes", "dim", "most_levels"),
    [
        ((3, 129), 1, 1),
        ((128, 1024), 1, 1),
        ((2, 9001), 1, 1),
        ((1100, 12), 0, 2),
        ((2, 300, 7), 1, 2),
        ((2, 41003), 1, 3),
        ((33000, 2), 0, 3),
    ],
)
def test_a_running_sum_is_exact(sizes, dim, most_levels, each_tier):
    model = check(lambda x: x.cumsum(dim), with_ties(*sizes), device=each_tier, tolerance=1e-30)
    assert levels(model) <= most_levels


@pytest.mark.parametrize("dtype", [torch.float16, torch.int64, torch.int8, torch.bool], ids=str)
def test_other_types_are_scanned(dtype, each_tier):
    x = (with_ties(5, 700) / 8).round().to(dtype)
    check(lambda x: (x.cumsum(1), *x.cummax(1), *x.T.cummin(0)), x, device=each_tier)


def test_nan_and_infinity_reach_only_what_follows_them(each_tier):
    x = torch.rand(3, 1500) * 0.02 + 0.99
    x[0, 700], x[1, 1201] = math.nan, math.inf
    check(lambda x: (x.cumsum(1), x.cumprod(1), *x.cummax(1)), x, device=each_tier)


@pytest.mark.parametrize(
    ("sizes", "dim", "most_levels"),
    [
        ((300, 2), 1, 2),
        ((70, 13), 1, 2),
        ((100, 6), 0, 2),
        ((3, 2048), 1, 2),
        ((2, 2049), 1, 4),
        ((20011,), 0, 5),
    ],
)
def test_a_sort_is_stable(sizes, dim, most_levels, each_tier):
    def both_ways(x):
        return [tuple(x.sort(dim=dim, descending=down, stable=True)) for down in (False, True)]

    assert levels(check(both_ways, with_special_values(*sizes), device=each_tier)) <= most_levels


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.float64, torch.int64, torch.int32, torch.bool], ids=str
)
def test_other_types_are_sorted_up_to_their_limits(dtype):
    x = with_ties(2, 1500).to(dtype)
    if dtype != torch.bool:
        limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
        x[:, ::50], x[:, 1::50] = limits.max, limits.min
    check(lambda x: [x.argsort(descending=down, stable=True) for down in (False, True)], x)


@pytest.mark.parametrize(("length", "count"), [(64, 8), (4100, 50), (50000, 300), (5000, 600)])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_is_the_start_of_a_stable_sort(length, count, largest):
    x = with_special_values(2, length)
    actual = pumice.compile(lambda x: tuple(x.topk(count, largest=largest)), (x,))(x)
    assert_matches(actual, tuple(part[:, :count] for part in x.sort(descending=largest, stable=True)))


def test_lengths_may_vary_across_runs():
    def apply(x):
        return x.cumsum(1), x.argsort(stable=True), x.topk(2).values

    model = pumice.compile(apply, (with_ties(2, 200),), dynamic_shapes=({1: torch.export.Dim.AUTO},))
    for length in (200, 131, 2049, 4096, 4097, 40000, 33001, 3):
        x = with_ties(2, length)
        assert_matches(model(x), apply(x))


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(("writes", "width", "targets"), [(600, 8, 40), (600, 3, 900), (34000, 1, 3)])
def test_many_writes_accumulate(writes, width, targets, dtype, each_tier):
    def apply(base, index, source):
        return base.index_add(0, index, source), base.index_reduce(0, index, source, "amax")

    source = torch.randint(-1, 2, (writes, width)).to(dtype)
    base, index = with_ties(targets, width).to(dtype), torch.randint(targets, (writes,))
    check(apply, base, index, source, device=each_tier, tolerance=1e-30)


def test_a_write_out_of_range_among_many_is_an_error():
    base, index, source = torch.zeros(9, 4), torch.randint(9, (500,)), torch.ones(500, 4)
    model = pumice.compile(
        lambda base, index, source: base.index_add(0, index, source), (base, index, source)
    )
    index[123] = 9
    with pytest.raises(pumice.IndexOutOfRangeError):
        model(base, index, source)
