"""Each family of operators against PyTorch. A family is one model, since export is most of the cost."""

import functools
import inspect
import math

import pytest
import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree

import pumice
from support import assert_matches, check

INF, NAN = math.inf, math.nan
SPECIAL = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    -1.0,
    1.5,
    2.5,
    -2.5,
    3.0,
    1e-8,
    14.0,
    -14.0,
    100.0,
    -100.0,
    INF,
    -INF,
    NAN,
]

# A case names its arguments from here. No size is a multiple of a tile.
INPUTS = {
    "x": lambda: torch.randn(3, 5, 7),
    "special": lambda: torch.tensor(SPECIAL),
    "ints": lambda: torch.randint(-9, 10, (3, 5, 7)),
    "divisors": lambda: torch.tensor([-7, -3, -2, -1, 1, 2, 5]),
    "mask": lambda: torch.rand(3, 5, 7) > 0.5,
    "rows": lambda: torch.tensor([4, 0, 4, 2]),
    "places": lambda: torch.randint(0, 5, (2, 4, 7)),
    "long_row": lambda: torch.randint(0, 300, (2, 2501)),
    "scalar": lambda: torch.tensor(1.5),
    "deep": lambda: torch.randn(2, 1, 2, 3, 1, 2, 2, 3),
    "matrix": lambda: torch.randn(19, 7),
    "signal": lambda: torch.randn(2, 6, 11),
    "image": lambda: torch.randn(2, 6, 9, 11),
    "volume": lambda: torch.randn(1, 6, 4, 5, 7),
    "filters": lambda: torch.randn(6, 6, 3, 3),
    "channels": lambda: torch.rand(6) + 0.5,
    "grid": lambda: torch.rand(2, 4, 5, 2) * 3 - 1.5,
    "query": lambda: torch.randn(2, 6, 5, 12),
    "memory": lambda: torch.randn(2, 2, 9, 12),
    "visible": lambda: (torch.rand(5, 9) > 0.4) & (torch.arange(5) != 2)[:, None],
}

FAMILIES = {
    "promotion": [
        lambda x, ints: torch.add(ints, x, alpha=2),
        lambda ints: ints * 2.5,
        lambda ints, scalar: ints + scalar,
        lambda x, scalar: x.half() * scalar,
        lambda x: x.half() + x.bfloat16(),
        lambda ints: ints.to(torch.uint8) + ints.to(torch.int8),
        lambda ints: ints.to(torch.int8) * 50,
        lambda mask: mask + 1,
        lambda mask, x: torch.where(mask, x, 0),
        lambda ints: ints.clamp(-2.5, 3),
        lambda x: (x * 9).to(torch.int16),
        lambda ints, divisors: ints / divisors,
    ],
    "integers": [
        lambda ints, divisors: torch.div(ints, divisors, rounding_mode="floor"),
        lambda ints, divisors: torch.div(ints, divisors, rounding_mode="trunc"),
        lambda ints, divisors: ints % divisors,
        lambda ints, divisors: torch.fmod(ints.int(), divisors.int()),
        lambda ints, divisors: ints**divisors,
        lambda ints, divisors: (ints.int() << divisors.int(), ints >> divisors),
        lambda ints, mask: (~ints & 6 | 8) ^ mask,
        lambda ints, mask: torch.logical_xor(ints, mask),
        lambda ints: ints.sign() + ints.abs(),
    ],
    "views": [
        lambda x: x.permute(2, 0, 1).reshape(-1, 5)[1::3],
        lambda x: x[-1, 1:-1, None].expand(2, -1, 4, -1),
        lambda x: x.split(3, -1),
        lambda x: x.diagonal(-1, 2, 1),
        lambda x: x.unfold(2, 3, 2),
        lambda x: x.as_strided((4, 3), (5, 2), 1),
        lambda deep: deep.transpose(0, 7).squeeze() + 1,
        lambda scalar: scalar.flatten().repeat(2, 3),
        lambda x: x[:, 3:1],
        lambda x: torch.meshgrid(x[0, 0], x[0, :, 0], indexing="xy"),
    ],
    "movement": [
        lambda x, ints: torch.cat([x, ints[:, :2], x[:, :0]], 1),
        lambda x: torch.stack(x.unbind(2)),
        lambda x: F.pad(x, (2, -1, 0, 3), value=4),
        lambda image: [F.pad(image, (3, 1, 2, 0), mode) for mode in ("reflect", "replicate", "circular")],
        lambda image: F.pad(image, (-1, 2, 3, -2), "circular"),
        lambda x: x.flip(0, 2).roll((1, -9), (1, 2)),
        lambda x: x.repeat_interleave(2, 1).tril(-1),
        lambda image: F.pixel_shuffle(F.pixel_unshuffle(image[..., :8, :10], 2).flip(1), 2),
        lambda image: F.fold(F.unfold(image, 3, 2, 1, 2), (9, 11), 3, 2, 1, 2),
        lambda x: (torch.arange(9, -3, -2), torch.linspace(-1, 2, 7), torch.eye(3, 4), torch.full_like(x, 2)),
    ],
    "indexing": [
        lambda matrix, places: F.embedding(places, matrix),
        lambda x, rows: x.index_select(1, rows),
        lambda x, places: x.gather(1, places),
        lambda x, rows: x[:, rows - 5, rows[:, None]],
        lambda image, rows: image[:, rows, :, rows],
        lambda x, places: x.scatter(1, places, x),
        lambda x, places: x.scatter_add(1, places, x),
        lambda x, places: x.scatter_reduce(1, places, x, "mean", include_self=False),
        lambda x, rows: x.index_add(1, rows, x[:, 1:], alpha=3),
        lambda x, rows: x.index_put((rows % 3, rows), x[0, :4], accumulate=True),
        lambda x, mask: x.masked_scatter(mask, -x),
        lambda x: x.slice_scatter(-x[:, :2], 1, 1, 5, 3),
        lambda long_row: long_row[:, :300].scatter(1, long_row[:, :99], long_row.flip(1)),
        lambda long_row: long_row[:, :300].scatter(1, long_row, long_row.flip(1)),
        lambda long_row: long_row[:, :300].scatter_add(1, long_row, long_row.flip(1)),
        lambda long_row: long_row.T[:300].index_add(0, long_row[0], long_row.T),
        lambda matrix, rows: F.embedding_bag(rows, matrix, torch.tensor([0, 3, 3]), mode="max"),
        lambda matrix, rows: [
            F.embedding_bag(rows, matrix, torch.tensor([0, 1, 3]), mode=mode, include_last_offset=True)
            for mode in ("sum", "mean", "max")
        ],
    ],
    "reductions": [
        lambda x, mask: (x.sum((0, 2)), mask.sum(), x.mean(1, keepdim=True), x.prod(-1)),
        lambda ints: (*ints.max(1), ints.argmin()),
        lambda special: (special.amax(), special.argmax(), special[:-1].logsumexp(0)),
        lambda mask: (mask.any(0), mask.all((1, 2))),
        lambda x: (torch.var_mean(x + 1000, 2), x.std((0, 1), correction=0)),
        lambda x: [torch.linalg.vector_norm(x, order, 1) for order in (1.5, 2, INF)],
        lambda matrix: F.pdist(matrix),
        lambda deep: deep.sum((1, 3, 6)),
    ],
    "scans and sorts": [
        lambda x, long_row: (x.cumsum(1), x.cumprod(2), long_row.cumsum(1)),
        lambda ints: tuple(ints.cummax(2)),
        lambda special: tuple(special.sort(descending=True, stable=True)),
        lambda long_row: tuple(long_row.sort(stable=True)),
        lambda x: (*x.topk(3, 1, largest=False), *x.topk(1), *x.median(2)),
        lambda ints, divisors: torch.bucketize(ints, divisors, right=True),
        lambda mask: torch.nonzero_static(mask, size=70),
    ],
    "normalisation": [
        lambda x: (x.softmax(1), x.log_softmax(-1)),
        lambda x: F.layer_norm(x, (5, 7), x[0], x[1]),
        lambda x: F.rms_norm(x, (7,), x[0, 0]),
        lambda image, channels: F.group_norm(image, 3, channels, -channels),
        lambda image, channels: F.batch_norm(image, -channels, channels, channels, channels),
        lambda image, channels: F.batch_norm(image, None, None, channels, training=True),
        lambda signal: F.instance_norm(signal),
        lambda x: torch._weight_norm(x, x[:1, :, :1], 1),
    ],
    "products": [
        lambda x, matrix: F.linear(x, matrix, matrix[:, 0]),
        lambda x, matrix: torch.addmm(matrix[:5, :1], x[0], matrix.T, beta=0.5, alpha=2),
        lambda x: x[:, None] @ x.mT,
        lambda matrix: matrix @ matrix[0],
        lambda ints: ints @ ints.mT,
        lambda x, matrix: torch.einsum("...ij,kj,bi...->k...b", x, matrix, x[:2, :, :1]),
        lambda x: torch.einsum("iij", x[:, :3]),
        lambda query, memory: F.scaled_dot_product_attention(
            query, memory, -memory, is_causal=True, enable_gqa=True
        ),
        lambda query, memory, visible: F.scaled_dot_product_attention(
            query[:, :2], memory, memory[..., :7], visible
        ),
    ],
    "convolution": [
        lambda image, filters, channels: F.conv2d(image, filters, channels, (2, 1), (1, 2), (1, 2)),
        lambda image, filters: F.conv2d(image[0], filters[:, :2], groups=3),
        lambda image, filters: F.conv2d(image[:, :3], filters[:, :1], stride=2, padding=1, groups=3),
        lambda signal, filters: F.conv1d(signal, filters[..., 0], padding=1),
        lambda volume, filters: F.conv3d(volume, filters.view(3, 6, 2, 3, 3), padding=1),
        lambda image, filters, channels: F.conv_transpose2d(image, filters[:, :3], channels, (2, 3), 1, 1, 2),
        lambda signal, filters: F.conv_transpose1d(signal, filters[..., 0], None, 2, 1, dilation=3),
    ],
    "pooling": [
        lambda image: F.max_pool2d(image.round(), 3, 2, 1, (1, 2), ceil_mode=True, return_indices=True),
        lambda image: F.avg_pool2d(image, (2, 3), 2, 1, ceil_mode=True),
        lambda volume: F.avg_pool3d(volume, 3, 2, 1, count_include_pad=False),
        lambda image: (F.adaptive_avg_pool2d(image, (4, 13)), F.adaptive_avg_pool2d(image, 1)),
        lambda signal: F.adaptive_max_pool1d(signal, 4, return_indices=True),
    ],
    "resampling": [
        lambda image: F.interpolate(image, scale_factor=(2, 1.7)),
        lambda signal: F.interpolate(signal, 7, mode="nearest-exact"),
        lambda image: F.interpolate(image, (13, 6), mode="bilinear", align_corners=True),
        lambda image: F.interpolate(image, scale_factor=1.5, mode="bicubic"),
        lambda volume: F.interpolate(volume, scale_factor=2, mode="trilinear"),
        lambda image: F.interpolate(image, (4, 15), mode="bicubic", antialias=True),
        lambda image, grid: F.grid_sample(image, grid, align_corners=False),
        lambda image, grid: F.grid_sample(image, grid, "nearest", "border", align_corners=True),
        lambda image, grid: F.grid_sample(image, grid, "bicubic", "reflection", align_corners=False),
    ],
}


class Cases(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = [(case, list(inspect.signature(case).parameters)) for case in cases]
        torch.manual_seed(0)
        self.inputs = {
            name: make() for name, make in INPUTS.items() if any(name in names for _, names in self.cases)
        }

    def forward(self, inputs):
        return [pytree.tree_leaves(case(*(inputs[name] for name in names))) for case, names in self.cases]


@functools.cache
def exported(family):
    module = Cases(FAMILIES[family])
    return module, torch.export.export(module, (module.inputs,), strict=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_pytorch(family, each_tier):
    module, program = exported(family)
    actual = pumice.compile(program, device=each_tier)(module.inputs)
    for case, got, wanted in zip(FAMILIES[family], actual, module(module.inputs), strict=True):
        try:
            assert_matches(got, wanted)
        except AssertionError as error:
            error.add_note(inspect.getsource(case))
            raise


UNARY = [
    *(
        torch.exp,
        torch.exp2,
        torch.expm1,
        torch.log,
        torch.log2,
        torch.log10,
        torch.log1p,
        torch.sqrt,
        torch.rsqrt,
    ),
    *(torch.sin, torch.cos, torch.tan, torch.asin, torch.acos, torch.atan),
    *(torch.sinh, torch.cosh, torch.tanh, torch.asinh, torch.acosh, torch.atanh),
    *(torch.erf, torch.erfc, torch.erfinv, torch.lgamma, torch.digamma, torch.special.i0e, torch.special.i1e),
    *(torch.round, torch.floor, torch.sign, torch.reciprocal, torch.logit, torch.nan_to_num),
    *(torch.sigmoid, F.relu, F.elu, F.silu, F.mish, F.softplus, F.logsigmoid, F.hardswish, F.leaky_relu),
]
BINARY = [torch.pow, torch.atan2, torch.div, torch.floor_divide, torch.fmod, torch.remainder]
BINARY += [torch.maximum, torch.fmin, torch.hypot, torch.copysign, torch.logaddexp, torch.xlogy]


@pytest.mark.parametrize(
    ("dtype", "relative", "absolute"), [(torch.float32, 1e-5, 1e-6), (torch.float64, 1e-12, 1e-13)]
)
def test_scalar_functions_are_accurate_at_each_element(device, dtype, relative, absolute):
    if dtype == torch.float64 and not device.has_float64:
        pytest.skip("the device has no float64")
    special = torch.tensor(SPECIAL, dtype=dtype)
    spread = torch.cat([special, torch.randn(99), torch.randn(99) * 9, torch.tensor([5e4, -7e6, 0.999])]).to(
        dtype
    )
    pairs = torch.cat(
        [torch.cartesian_prod(special, special), torch.randn(99, 2).to(dtype) * 3]
    ).T.contiguous()

    def apply(spread, pairs):
        return [function(spread) for function in UNARY] + [function(*pairs) for function in BINARY]

    actual = pumice.compile(apply, (spread, pairs))(spread, pairs)
    for function, got, wanted in zip(UNARY + BINARY, actual, apply(spread, pairs), strict=True):
        torch.testing.assert_close(
            got,
            wanted,
            rtol=relative,
            atol=absolute,
            equal_nan=True,
            msg=lambda text, f=function: f"{f.__name__}: {text}",
        )


def test_small_results_and_large_angles_keep_their_precision():
    def apply(tiny, huge):
        return torch.stack(
            [tiny.expm1(), tiny.log1p(), tiny.tanh(), tiny.erf(), tiny.asinh(), huge.sin(), huge.cos()]
        )

    tiny, huge = torch.logspace(-20, -1, 77), torch.logspace(0, 38, 77)
    actual = pumice.compile(apply, (tiny, huge))(tiny, huge)
    torch.testing.assert_close(actual, apply(tiny.double(), huge.double()).float(), rtol=2e-6, atol=0)


def test_a_quotient_that_is_a_whole_number_is_exact():
    divisors = torch.arange(1.0, 500.0)
    products = divisors * divisors[:, None]
    actual = pumice.compile(lambda a, b: a / b, (products, divisors))(products, divisors)
    assert torch.equal(actual, products / divisors)


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int16, torch.int32, torch.float16, torch.bfloat16, torch.float64]
)
def test_other_dtypes_move_and_reduce(device, dtype):
    if dtype == torch.float64 and not device.has_float64:
        pytest.skip("the device has no float64")

    def apply(x, rows):
        joined = torch.cat([x[rows], x.flip(1)]).T
        return (
            joined * 3,
            joined.sum(1),
            joined.amax(0),
            joined.cumsum(0),
            x.index_copy(0, rows[1:], x[:3] - 1),
            x @ x.T,
        )

    x, rows = (torch.rand(5, 7) * 100).to(dtype), INPUTS["rows"]()
    assert_matches(pumice.compile(apply, (x, rows))(x, rows), apply(x, rows))


def test_operators_follow_a_size_that_varies():
    def apply(x):
        length = x.shape[2]
        grown = F.interpolate(F.avg_pool1d(x, 3, 2, 1), scale_factor=2, mode="linear")
        return (
            grown,
            x.flip(2).cumsum(2),
            x.sort(2).values,
            x.roll(1, 2)[..., 1:] * torch.arange(length - 1) / length,
        )

    model = pumice.compile(apply, (torch.randn(2, 3, 20),), dynamic_shapes=({2: torch.export.Dim.AUTO},))
    for length in (20, 7, 33, 600):
        x = torch.randn(2, 3, length)
        assert_matches(model(x), apply(x))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (torch.nn.LSTM, {"bidirectional": True, "proj_size": 3, "batch_first": True}),
        (torch.nn.GRU, {"num_layers": 2}),
        (torch.nn.RNN, {"nonlinearity": "relu", "bias": False}),
    ],
)
def test_a_recurrent_layer_matches_pytorch(layer, options):
    check(layer(6, 5, **options).eval(), torch.randn(3, 4, 6))


def test_an_element_can_be_returned_as_a_number():
    check(lambda x: (x.any().item(), x.sum().item()), torch.tensor([False, True]))


def test_float64_is_refused_where_the_device_lacks_it(tiers):
    with pytest.raises(pumice.UnsupportedError, match="float64"):
        check(lambda x: torch.ones_like(x, dtype=torch.float64), torch.zeros(5), device=tiers["minimum"])
