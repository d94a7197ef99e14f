"""For graphs that take their weights as arguments, among their inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def split_weights(args: Sequence[Any], is_weight: Sequence[bool]) -> tuple[list[Any], list[Any]]:
    """Returns the weights, then the inputs."""
    weights: list[Any] = []
    inputs: list[Any] = []
    for value, flag in zip(args, is_weight, strict=True):
        (weights if flag else inputs).append(value)
    return weights, inputs


class WithWeights(torch.nn.Module):
    """A module that owns the weights, and takes only the inputs."""

    def __init__(
        self, function: Callable[..., Any], is_weight: Sequence[bool], weights: Sequence[Any]
    ) -> None:
        super().__init__()
        self.function = function
        self.is_weight = is_weight
        for index, weight in enumerate(weights):
            self.register_buffer(f"weight{index}", weight.detach())

    def forward(self, *inputs: Any) -> Any:
        sources = {True: iter(self._buffers.values()), False: iter(inputs)}
        return self.function(*(next(sources[flag]) for flag in self.is_weight))
