"""What goes into and comes out of a call."""

import collections
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import pumice
from support import assert_matches, check

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Batch:
    image: torch.Tensor
    offset: torch.Tensor


torch.export.register_dataclass(Batch, serialized_type_name="tests.Batch")


class Nested(torch.nn.Module):
    def forward(self, batch, pair, scale, *, shift):
        total = batch.image * scale + batch.offset + shift["by"]
        return {"total": total, "parts": [pair[0] - pair[1], None], "batch": Batch(total + 1, total + 2)}


@pytest.fixture(scope="module")
def double():
    return pumice.compile(lambda x: x * 2, torch.zeros(3, 4))


GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "array",
    [
        GRID,
        np.asfortranarray(GRID),
        GRID[::-1, ::-1],
        np.arange(48, dtype=np.float32).reshape(6, 8)[::2, 1::2],
        np.broadcast_to(GRID[0], (3, 4)),
        GRID.astype(">f4"),
        GRID.astype(np.float64),
        read_only(GRID.copy()),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(3, 4),
    ],
    ids=[
        "plain",
        "fortran",
        "reversed",
        "sliced",
        "broadcast",
        "big-endian",
        "wide",
        "read-only",
        "unaligned",
    ],
)
def test_numpy_in_gives_numpy_out(double, array):
    result = double(array)
    assert result.flags.writeable
    np.testing.assert_array_equal(result, array.astype(np.float32) * 2, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.randn(4, 3).T,
        lambda: torch.randn(5, 9)[2:, 1::2],
        lambda: torch.randn(4).expand(3, 4),
        lambda: torch.nn.Parameter(torch.randn(3, 4)),
        lambda: torch.randn(3, 4, dtype=torch.complex64).conj().imag,
    ],
    ids=["transposed", "sliced", "expanded", "parameter", "negated"],
)
def test_torch_in_gives_torch_out(double, make):
    tensor = make()
    assert torch.equal(double(tensor), tensor * 2)


def test_every_dtype_makes_the_round_trip():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    tensors = [torch.arange(5).to(dtype) for dtype in [*dtypes, torch.float16, torch.bfloat16]]
    check(lambda *values: [value.flip(0) for value in values], *tensors, torch.tensor(2.5), torch.zeros(0, 3))


def test_bfloat16_reaches_numpy_as_float32():
    model = pumice.compile(lambda x: x.bfloat16(), GRID)
    np.testing.assert_array_equal(model(GRID), GRID, strict=True)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, r"takes \(x\), but got 0"),
        ((GRID, GRID), {}, r"takes \(x\), but got 2"),
        ((GRID,), {"x": GRID}, "keywords x"),
        ((), {"y": GRID}, "keywords y"),
        ((GRID.T,), {}, "dimension 0"),
        ((GRID.tolist(),), {}, r"input 0 \(list\)"),
        ((GRID.astype(object),), {}, r"input 0 \(ndarray\)"),
        ((1 << 70,), {}, "64 bits"),
        ((GRID.astype(np.int32),), {}, "int32"),
        ((GRID.astype(np.complex64),), {}, "dtype must be"),
    ],
)
def test_a_wrong_call_names_the_cause_and_does_no_harm(double, args, kwargs, message):
    with pytest.raises(pumice.Error, match=message):
        double(*args, **kwargs)
    np.testing.assert_array_equal(double(x=GRID), GRID * 2)


@pytest.fixture(scope="module")
def nested_call():
    a, b, c, d, e, f = torch.randn(6, 3).unbind()
    return (Batch(a, b), (c, d)), {"shift": {"by": e}, "scale": f}


def test_keywords_and_nesting_work_as_in_the_module(nested_call):
    (batch, pair), kwargs = nested_call
    model = pumice.compile(Nested(), (batch, pair), example_kwargs=kwargs)
    expected = Nested()(batch, pair, **kwargs)
    assert_matches(model(batch, pair, **kwargs), expected)
    assert_matches(model(batch, pair, kwargs["scale"], shift=kwargs["shift"]), expected)
    assert_matches(model(pair=pair, **kwargs, batch=batch), expected)
    with pytest.raises(pumice.InvalidArgumentError, match="'pair' is nested wrongly"):
        model(batch, pair[:1], **kwargs)


def test_a_file_keeps_keywords_and_nesting(nested_call, tmp_path):
    args, kwargs = nested_call
    pumice.export(Nested(), args, tmp_path / "nested.pt2", example_kwargs=kwargs)
    actual, expected = pumice.load(tmp_path / "nested.pt2")(*args, **kwargs), Nested()(*args, **kwargs)
    assert_matches(actual["parts"], expected["parts"])
    assert_matches(actual["batch"].offset, expected["batch"].offset)


def test_a_named_tuple_comes_back_as_itself():
    assert type(check(lambda x: Pair(x - 1, x + 1), torch.randn(3))(torch.randn(3))) is Pair


def test_one_tensor_given_twice_is_two_inputs():
    x, y = torch.randn(2, 3).unbind()
    assert_matches(pumice.compile(torch.sub, (x, x))(x, y), x - y)


def test_a_number_that_was_traced_must_stay_the_same():
    model = check(lambda x, factor: x * factor, torch.randn(3), 3)
    assert_matches(model(torch.ones(3), np.int64(3)), torch.full((3,), 3.0))
    with pytest.raises(pumice.InvalidArgumentError):
        model(torch.ones(3), 4)


@pytest.mark.parametrize("make", [torch.ones, lambda size: np.ones(size, np.float32)], ids=["torch", "numpy"])
def test_an_input_changed_in_place_is_written_back(make):
    model, value = pumice.compile(lambda x: x.add_(1).sum(), torch.zeros(4)), make(4)
    assert model(value) == 8
    assert value.tolist() == [2, 2, 2, 2]


def test_threads_share_a_model_and_keep_their_results(double):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda value: double(GRID + value), range(40)))
    np.testing.assert_array_equal(results, [(GRID + value) * 2 for value in range(40)])


def test_large_results_are_the_callers_own():
    """Some are the very memory that the device wrote, and the rest are copies."""
    x = np.arange(300_001, dtype=np.float32)
    model = pumice.compile(lambda x: x * 2, torch.from_numpy(x))
    results = [model(x + turn) for turn in range(5)]
    results[0] += 1
    results.append(model(results[1]))
    del model
    np.testing.assert_array_equal(
        results, [x * 2 + 1, *((x + turn) * 2 for turn in range(1, 5)), (x + 1) * 4]
    )
