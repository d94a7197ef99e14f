"""The values of each way in which the compiler fuses or splits work, and the dispatches that it leaves."""

import math

import pytest
import torch
import torch.nn.functional as F

import pumice
from support import assert_matches, check

randn = torch.randn


def with_special_values():
    left, right = randn(20, 70), randn(70, 24)
    left[1, 3], left[2, 5], left[2, 6], left[4, 69] = math.inf, math.inf, -math.inf, math.nan
    right[3, 2], right[9, 7], right[10, 8] = 0, -math.inf, math.nan
    return torch.mm, left, right


def normed_gate():
    scale, gate, up = randn(96), randn(64, 96), randn(64, 96)

    def layer(x):
        x = x * 2
        x = F.layer_norm(x, (96,), scale)
        return F.silu(F.linear(x, gate)) * F.linear(x, up)

    return lambda x: layer(F.linear(x, gate.T @ up / 80)), randn(2, 96)


def siblings():
    weights = [randn(width, 40) for width in (32, 16, 8)]
    return lambda x: [F.linear(x, weight, weight[:, 0]).relu() for weight in weights], randn(19, 40)


def rotated(partners):
    weights, cosines, sines = [randn(width, 40) for width in (48, 16)], randn(5, 1, 16), randn(5, 1, 16)

    def layer(x):
        heads = [F.linear(x, weight).view(5, -1, 16) for weight in weights]
        return [head * cosines + partners(head) * sines for head in heads]

    return layer, randn(5, 40)


def chunked_gate():
    weight, bias = randn(4 * 18, 40), randn(4 * 18)

    def cell(x, state):
        first, second, third, fourth = F.linear(x, weight, bias).chunk(4, -1)
        return (first.sigmoid() * state + second.sigmoid() * third.tanh()).tanh() * fourth.sigmoid()

    return cell, randn(5, 40) / 6, randn(5, 18)


def recurrent(kind):
    return kind(12, 20, num_layers=2).requires_grad_(False), randn(7, 3, 12)


def joined_branches():
    small, large, last = randn(8, 5, 1, 1), randn(12, 5, 3, 3), randn(6, 20, 3, 3)

    def block(x):
        parts = [F.conv2d(x, small).relu(), F.conv2d(x, large, padding=1).relu()]
        return F.conv2d(torch.cat(parts, 1), last)

    return block, randn(2, 5, 9, 7)


def inverted_residual(stride, pool=False):
    wide, depthwise, narrow = randn(40, 8, 1, 1), randn(40, 1, 3, 3), randn(19, 40, 1, 1)

    def block(x):
        x = F.conv2d(x, wide).relu()
        if pool:
            return F.conv2d(F.max_pool2d(x, 3, stride, 1), narrow)
        return F.conv2d(F.hardswish(F.conv2d(x, depthwise, wide[:, 0, 0, 0], stride, 1, groups=40)), narrow)

    return block, randn(2, 8, 9, 7)


def normed_image(groups):
    weight, scale = randn(20, 4, 1, 1), randn(20)
    return lambda x: F.silu(F.group_norm(F.conv2d(x, weight), groups, scale, scale)), randn(1, 4, 75, 83)


def long_filter():
    weight, taps = randn(24, 8), randn(24, 1, 31)
    return lambda x: F.conv1d(F.linear(x, weight).mT, taps, padding=15, groups=24), randn(2, 70, 8)


def attention_in_pieces(query, key, value, mask):
    key, value = (tensor.repeat_interleave(2, 1) for tensor in (key, value))
    return (query @ key.mT / 5).masked_fill(mask, -math.inf).softmax(-1) @ value


def masked(queries, keys):
    mask = torch.rand(queries, keys) > 0.7
    mask[1] = True
    mask[:, keys // 2 :] = True
    return randn(1, 4, queries, 24), randn(1, 2, keys, 24), randn(1, 2, keys, 20), mask


# Each gives a function and its arguments, and is followed by the most levels that it may take.
CASES = {
    "special values in a product": (with_special_values, 2),
    "norm before a gate": (normed_gate, 3),
    "products side by side": (siblings, 2),
    "concatenated results": (joined_branches, 3),
    "depthwise before pointwise": (lambda: inverted_residual(1), 4),
    "strided depthwise before pointwise": (lambda: inverted_residual(2), 4),
    "pooling before pointwise": (lambda: inverted_residual(2, pool=True), 4),
    "attention in pieces": (lambda: (attention_in_pieces, *masked(21, 37)), 2),
    "attention over a long cache": (lambda: (attention_in_pieces, *masked(3, 2100)), 3),
    "long rows": (lambda: (lambda x: (x.softmax(1), x.argmax(1)), randn(2, 70001)), 6),
    "norm of one large group": (lambda: normed_image(1), 6),
    "norm of interleaved groups": (lambda: normed_image(2), 6),
    "norm of interleaved channels": (lambda: normed_image(20), 6),
    "read where a row is largest": (
        lambda: (lambda x: x.flip(1).gather(1, x.argmax(1, True)), randn(3, 700)),
        2,
    ),
    "rows chosen by a count": (lambda: (lambda x: x[(x > 2).sum(1)] * 2, randn(60, 300)), 2),
    "written where a row is largest": (
        lambda: (lambda x: x.scatter(1, x.argmax(1, True), 0.0), randn(3, 700)),
        4,
    ),
    "index from a long row": (lambda: (lambda x: x[(x > 0).sum(0, True)], randn(1100001)), 3),
    "long filter in one dimension": (long_filter, 4),
    "deep product": (lambda: (torch.mm, randn(3, 700001), randn(700001, 5)), 4),
    "rotated halves": (lambda: rotated(lambda x: torch.cat([-x[..., 8:], x[..., :8]], -1)), 2),
    "rotated neighbours": (lambda: rotated(lambda x: x.view(5, -1, 8, 2).flip(-1).flatten(2)), 2),
    "gates of one product": (chunked_gate, 2),
    "steps of an LSTM": (lambda: recurrent(torch.nn.LSTM), 18),
    "steps of a GRU": (lambda: recurrent(torch.nn.GRU), 18),
    "rows that end within a vector": (lambda: (torch.nn.Linear(37, 43), randn(3, 19, 37)), 2),
    "image of odd width": (lambda: (torch.nn.Conv2d(3, 21, 3), randn(1, 3, 67, 71)), 3),
    "long columns": (lambda: (lambda x: x.square().sum(0), randn(70001, 3)), 3),
}


@pytest.mark.parametrize("precision", [None, "fp16"])
@pytest.mark.parametrize("name", CASES)
def test_fused_and_split_work(name, precision, each_tier):
    make, levels = CASES[name]
    assert check(*make(), device=each_tier, precision=precision).stats.barriers < levels


def test_kernels_that_differ_in_offsets_compile_once(each_tier):
    layer = torch.nn.LSTM(12, 20).requires_grad_(False)
    stats = check(layer, randn(80, 3, 12), device=each_tier).stats
    assert stats.dispatches > 80
    assert stats.pipelines < 20


def test_kernels_that_differ_in_scales_compile_once(each_tier):
    def pipelines_for(layers):
        def apply(x):
            for number in range(layers):
                x = (x.softmax(-1) * (number + 2.5) - number - 1).clamp(min=-0.9 - number).T
            return x

        return check(apply, randn(40, 40), device=each_tier).stats.pipelines

    assert pipelines_for(12) <= pipelines_for(4)


def test_matrix_units_compute_a_small_depthwise_convolution_inside_the_next_product(device):
    if not device.has_matrix_units:
        pytest.skip("the device has no matrix units")
    block, x = inverted_residual(1)
    assert check(block, x, precision="fp16").stats.barriers == 2


@pytest.mark.parametrize("dim", [0, 1])
def test_a_long_variance_keeps_its_digits_far_from_zero(dim, each_tier):
    x = (randn(2, 1100001) + torch.linspace(1000, 1003, 1100001)).movedim(1, dim).contiguous()
    model = pumice.compile(lambda x: torch.var_mean(x, dim), (x,), device=each_tier)
    assert_matches(model(x), tuple(part.float() for part in torch.var_mean(x.double(), dim)))
