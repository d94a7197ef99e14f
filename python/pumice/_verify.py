"""Compares Pumice with PyTorch, operator by operator."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from pumice._compile import Source, as_torch_arguments, capture, compile
from pumice._device import DeviceLike, as_device
from pumice._model import Precision, wants_float16
from pumice._weights import WithWeights, split_weights

_FLOAT16_MAX = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Comparison:
    """One operator's result, against PyTorch's."""

    node: str  # Its name in the exported graph.
    operator: str
    module: str  # The path of the submodule that called it.
    error: float  # Relative L2 error; infinite if a NaN, an infinity, an integer or a shape differs.
    largest: float  # The largest finite magnitude in PyTorch's result.

    def __str__(self) -> str:
        place = f" in {self.module}" if self.module else ""
        return (
            f"{self.operator} ({self.node}{place}): error {self.error:.3g}, values up to {self.largest:.3g}"
        )


@dataclass(frozen=True)
class Verification:
    """True if the model's outputs match PyTorch's. Print it for a summary."""

    error: float  # The largest among the outputs.
    tolerance: float
    first_divergence: Comparison | None  # Set only if the outputs do not match.
    operators: tuple[Comparison, ...]

    def __bool__(self) -> bool:
        return self.error <= self.tolerance

    def __str__(self) -> str:
        verdict = "match" if self else "differ from"
        text = f"The outputs {verdict} PyTorch's: error {self.error:.3g}, tolerance {self.tolerance:.3g}."
        if self.first_divergence is not None:
            text += f"\nThe first operator to diverge is {self.first_divergence}."
        elif not self:
            text += "\nEach operator matches when all results are kept, so suspect a fused kernel."
        return text


def verify(
    module: Source,
    example_args: Any = (),
    precision: Precision = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    device: DeviceLike = None,
    tolerance: float | None = None,
) -> Verification:
    """Runs a module in Pumice and in PyTorch, and names the first operator that diverges.

    The arguments are those of `compile`. `tolerance` bounds the relative L2 error. By default it is 1e-2 if
    `precision` is "fp16" or the module computes in a 16-bit type, and otherwise 1e-4.
    """
    args, kwargs = as_torch_arguments(example_args, example_kwargs)
    program = capture(module, args, kwargs, None)
    flat = list(program._graph_module_flat_inputs(args, kwargs))
    is_weight = [spec.kind != InputKind.USER_INPUT for spec in program.graph_signature.input_specs]
    weights, inputs = split_weights(flat, is_weight)
    opened = as_device(device)

    def run_both(function: Callable[..., Any]) -> tuple[Any, Any]:
        bound = WithWeights(partial(function, program.graph_module), is_weight, weights)
        with torch.no_grad():
            return compile(bound, inputs, precision=precision, device=opened)(*inputs), bound(*inputs)

    error = max(map(_relative_error, *run_both(_outputs)), default=0.0)
    actual, expected = run_both(_all_results)
    operators = tuple(
        _compare(node, actual[node.name], expected[node.name])
        for node in program.graph.nodes
        if node.name in expected
    )
    if tolerance is None:
        is_narrow = any(value.dtype in (torch.float16, torch.bfloat16) for value in expected.values())
        tolerance = 1e-2 if is_narrow or wants_float16(precision) else 1e-4

    def diverges(each: Comparison) -> bool:
        # A result that is kept has its own dtype, so its overflow shows only in PyTorch's values.
        return each.error > tolerance or (wants_float16(precision) and each.largest > _FLOAT16_MAX)

    first = next(filter(diverges, operators), None) if error > tolerance else None
    return Verification(error, tolerance, first, operators)


def _outputs(graph: torch.fx.GraphModule, *args: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(graph(*args)) if isinstance(leaf, torch.Tensor)]


def _all_results(graph: torch.fx.GraphModule, *args: Any) -> dict[str, torch.Tensor]:
    interpreter = torch.fx.Interpreter(graph, garbage_collect_values=False)
    interpreter.run(*args)
    return {
        node.name: value
        for node, value in interpreter.env.items()
        if node.op == "call_function" and isinstance(value, torch.Tensor)
    }


def _compare(node: torch.fx.Node, actual: torch.Tensor, expected: torch.Tensor) -> Comparison:
    producer = node.all_input_nodes[0] if node.target is operator.getitem else node
    paths = [path for path, _ in producer.meta.get("nn_module_stack", {}).values()]
    finite = expected[expected.isfinite()].double().abs()
    largest = float(finite.max()) if expected.is_floating_point() and finite.numel() else 0.0
    error = _relative_error(actual, expected)
    return Comparison(producer.name, str(producer.target), paths[-1] if paths else "", error, largest)


def _relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    if actual.shape != expected.shape:
        return math.inf
    inexact = expected.isfinite() & expected.is_floating_point()
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if not torch.where(inexact, actual.isfinite(), same).all():
        return math.inf
    difference = float((actual[inexact].double() - expected[inexact].double()).norm())
    return difference / (float(expected[inexact].double().norm()) or 1.0)
