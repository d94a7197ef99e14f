"""A model with its inputs, and random weights that make its output worth checking."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass
class Case:
    module: Any  # Returns a tuple of tensors.
    inputs: tuple[torch.Tensor, ...]

    def expected(self) -> tuple[torch.Tensor, ...]:
        return tuple(self.module(*self.inputs))


class Call(torch.nn.Module):
    """Calls `model` through `function`, and flattens what it returns."""

    def __init__(self, model: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(torch.utils._pytree.tree_leaves(self.function(self.model, *inputs)))


def make_case(
    model: Any, *inputs: torch.Tensor, function: Callable[..., Any] = lambda model, *inputs: model(*inputs)
) -> Case:
    """Default initialisation silences whole branches and lets signals vanish; this repairs both."""
    module = Call(model, function).eval()
    for name, parameter in module.named_parameters():
        if name.endswith("layer_scale"):
            parameter.fill_(0.5)
        elif not parameter.any():
            parameter.normal_(std=0.02)

    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        # A deep random network amplifies rounding errors unless most of its units are active.
        norm.weight.uniform_(0.3, 0.5)
        norm.bias.uniform_(0.4, 0.8)
    hooks = [norm.register_forward_pre_hook(_fit_statistics) for norm in norms]
    if norms:
        module(random_images(2, *inputs[0].shape[2:]))
    for hook in hooks:
        hook.remove()
    return Case(module, inputs)


def _fit_statistics(norm: Any, arguments: tuple[torch.Tensor]) -> None:
    channels = arguments[0].transpose(0, 1).flatten(1)
    norm.running_mean.copy_(channels.mean(1))
    norm.running_var.copy_(channels.var(1) + 0.01 * channels.square().mean())


def random_images(batch: int, *size: int) -> torch.Tensor:
    """Noise over broad patches of colour. Pure noise would pool to the same features for every image."""
    patches = torch.randn(batch, 3, *[3] * len(size))
    return 0.7 * (torch.nn.functional.interpolate(patches, size) + torch.randn(batch, 3, *size))
