"""Single operations, small and large, with operands and results that stay on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from bench.suite.case import Case

type Shape = tuple[int, ...]

SAMPLES = 4096


@dataclass(frozen=True)
class Primitive:
    function: Callable[..., torch.Tensor]
    shapes: tuple[Shape, ...]
    flops: float = 0  # Zero if memory is the limit.


class Resident(torch.nn.Module):
    """Keeps the operands and the result as state, and returns a sample of the last call's result.

    Each call writes one element of each operand, since work on constants would be folded away.
    """

    def __init__(self, primitive: Primitive, dtype: torch.dtype) -> None:
        super().__init__()
        self.function = primitive.function
        self.count = len(primitive.shapes)
        for number, shape in enumerate(primitive.shapes):
            self.register_buffer(f"operand{number}", torch.randn(shape).to(dtype))
        result = self.function(*(operand.to("meta") for operand in self.operands()))
        self.register_buffer("result", torch.zeros(result.shape, dtype=dtype))
        self.register_buffer(
            "positions", torch.stack([torch.randint(size, (SAMPLES,)) for size in result.shape])
        )

    @staticmethod
    def is_harness(sources: Sequence[str]) -> bool:
        """Whether a kernel made from these operators only copies an input, touches an operand or samples."""
        return not sources or any("index_put" in name or "index.Tensor" in name for name in sources)

    def operands(self) -> list[torch.Tensor]:
        return [self.get_buffer(f"operand{number}") for number in range(self.count)]

    def moved_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in [*self.operands(), self.result])

    def forward(self, index: torch.Tensor, value: torch.Tensor) -> tuple[torch.Tensor]:
        sample = self.result[self.positions.unbind()]
        operands = [each.index_put_((index,) * each.ndim, value) for each in self.operands()]
        self.result.copy_(self.function(*operands))
        return (sample,)


def resident_case(primitive: Primitive, dtype: torch.dtype) -> Case:
    return Case(Resident(primitive, dtype), (torch.zeros(1, dtype=torch.int64), torch.ones(1, dtype=dtype)))


def _rows(name: str, function: Callable[..., Any], operands: int = 1) -> dict[str, Primitive]:
    sizes = {"small": (197, 768), "large": (16384, 4096)}
    return {f"{name}_{size}": Primitive(function, (shape,) * operands) for size, shape in sizes.items()}


def _product(rows: int, columns: int, depth: int) -> Primitive:
    flops = 2 * rows * columns * depth if rows > 1 else 0
    return Primitive(functional.linear, ((rows, depth), (columns, depth)), flops)


def _convolution(batch: int, channels: int, side: int, groups: int = 1) -> Primitive:
    flops = 2 * batch * side**2 * channels**2 * 9 if groups == 1 else 0
    shapes = ((batch, channels, side, side), (channels, channels // groups, 3, 3))
    return Primitive(lambda x, weight: functional.conv2d(x, weight, padding=1, groups=groups), shapes, flops)


def _attention(heads: int, length: int) -> Primitive:
    shapes = ((1, heads, length, 64),) * 3
    return Primitive(functional.scaled_dot_product_attention, shapes, 4 * heads * length**2 * 64)


def _pool(*shape: int) -> Primitive:
    return Primitive(lambda x: functional.max_pool2d(x, 3, 2, 1), (shape,))


def _shuffled(x: torch.Tensor) -> torch.Tensor:
    return torch.arange(len(x), device=x.device) * 101 % len(x)


PRIMITIVES: dict[str, Primitive] = {
    **_rows("add", torch.add, operands=2),
    **_rows("gelu", functional.gelu),
    **_rows("copy", torch.clone),
    **_rows("transpose", lambda x: x.t().contiguous()),
    **_rows("sum_rows", lambda x: x.sum(1)),
    **_rows("sum_columns", lambda x: x.sum(0)),
    **_rows("softmax", lambda x: x.softmax(1)),
    **_rows("layer_norm", lambda x: functional.layer_norm(x, x.shape[1:])),
    **_rows("gather", lambda x: x.index_select(0, _shuffled(x))),
    **_rows("scatter", lambda x: x.index_add(0, _shuffled(x), x)),
    **_rows("scan", lambda x: x.cumsum(1)),
    **_rows("scan_columns", lambda x: x.cumsum(0)),
    "sort_small": Primitive(lambda x: x.sort().values, ((8, 1000),)),
    "sort_large": Primitive(lambda x: x.sort().values, ((1024, 4096),)),
    "top_k_small": Primitive(lambda x: x.topk(50).values, ((1, 128256),)),
    "top_k_large": Primitive(lambda x: x.topk(8).values, ((16384, 256),)),
    "pool_small": _pool(1, 64, 112, 112),
    "pool_large": _pool(64, 64, 112, 112),
    "depthwise_small": _convolution(1, 144, 56, groups=144),
    "depthwise_large": _convolution(64, 144, 56, groups=144),
    "convolution_small": _convolution(1, 128, 28),
    "convolution_large": _convolution(32, 256, 56),
    "matrix_vector_small": _product(1, 2048, 2048),
    "matrix_vector_large": _product(1, 32768, 4096),
    "product_small": _product(197, 768, 768),
    "product_large": _product(4096, 4096, 4096),
    "attention_small": _attention(12, 197),
    "attention_large": _attention(16, 4096),
}
