"""The backend behind `torch.compile(module, backend="pumice")`."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from pumice._compile import compile
from pumice._device import DeviceLike, as_device
from pumice._errors import InvalidArgumentError
from pumice._model import Model, Precision, wants_float16
from pumice._weights import WithWeights, split_weights


def compile_graph(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> "CompiledGraph":
    """`options` may hold the `device` and `precision` of `pumice.compile`."""
    return CompiledGraph(graph, example_inputs, **(options or {}))


class _Entry(NamedTuple):
    """What was compiled for one set of weights."""

    versions: list[tuple[int, int]]
    watchers: list[weakref.ref[Any]]
    models: list[Model]  # One for each range of shapes.


class CompiledGraph:
    """One graph from Dynamo, which passes a module's weights as inputs.

    The weights are compiled in, and the graph is compiled again if one is replaced or changed in place.
    """

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        example_inputs: Sequence[Any],
        device: DeviceLike = None,
        precision: Precision = None,
    ) -> None:
        wants_float16(precision)
        self._graph = graph
        self._device = as_device(device)
        self._precision = precision
        traced = [node.meta["example_value"] for node in graph.graph.find_nodes(op="placeholder")]
        self._is_weight = [_is_weight(*pair) for pair in zip(example_inputs, traced, strict=True)]
        self._dynamic_shapes = tuple(
            _dynamic_dimensions(value) for value in split_weights(traced, self._is_weight)[1]
        )
        self._compiled: dict[tuple[int, ...], _Entry] = {}

    def __call__(self, *args: Any) -> Any:
        weights, inputs = split_weights(args, self._is_weight)
        models = self._models_for(weights)
        for model in models:
            try:
                return model(*inputs)
            except InvalidArgumentError:  # Export narrowed the shapes further than Dynamo did.
                continue
        module = WithWeights(self._graph, self._is_weight, weights)
        shapes = (self._dynamic_shapes,) if inputs else None
        model = compile(module, tuple(inputs), shapes, self._precision, device=self._device)
        result = model(*inputs)
        models.insert(0, model)
        return result

    def _models_for(self, weights: list[Any]) -> list[Model]:
        # Dynamo gives one graph to every instance of a class, such as each layer of a transformer.
        key = tuple(map(id, weights))
        versions = [(weight._version, weight.data_ptr()) for weight in weights]
        if key not in self._compiled or self._compiled[key].versions != versions:
            # The entry goes when any weight does, before its id can be used again.
            watchers = [weakref.ref(weight, lambda _: self._compiled.pop(key, None)) for weight in weights]
            self._compiled[key] = _Entry(versions, watchers, [])
        return self._compiled[key].models


def _is_weight(real: Any, traced: Any) -> bool:
    """A parameter or buffer that the graph does not write, and whose later changes can be seen."""
    if not isinstance(real, torch.Tensor) or real.is_inference():
        return False
    is_static = isinstance(real, torch.nn.Parameter) or bool(getattr(real, "_dynamo_static_input_type", None))
    return is_static and traced._version == 0 and _dynamic_dimensions(traced) is None


def _dynamic_dimensions(traced: Any) -> Any:
    automatic = torch.export.Dim.AUTO
    if isinstance(traced, torch.Tensor):
        return {
            dim: automatic for dim, size in enumerate(traced.shape) if isinstance(size, torch.SymInt)
        } or None
    return automatic if isinstance(traced, torch.SymInt) else None
