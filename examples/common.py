"""What the Python examples share."""

import argparse
import copy
from typing import Any

import torch
from transformers import StaticCache, StaticLayer
from transformers.integrations.executorch import get_head_shapes


def argument_parser(description: str | None, default_model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--model", default=default_model, help="a name on Hugging Face (default: %(default)s)"
    )
    parser.add_argument("--device", help="an index or part of a name from `pumice devices`")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    return parser


class CacheBuffers(torch.nn.Module):
    """A Hugging Face static cache whose tensors are buffers, which Pumice keeps on the GPU as state."""

    def __init__(self, config: Any, length: int) -> None:
        super().__init__()
        self.cache = StaticCache(config, length)
        # A sliding-window layer branches in Python, and the attention mask applies the window anyway.
        self.cache.layers = [StaticLayer(length) for _ in self.cache.layers]
        self.cache.early_initialization(1, *get_head_shapes(config), torch.float32, torch.device("cpu"))
        for index, layer in enumerate(self.cache.layers):
            self.register_buffer(f"keys{index}", layer.keys, persistent=False)
            self.register_buffer(f"values{index}", layer.values, persistent=False)

    def at(self, position: torch.Tensor) -> StaticCache:
        """The cache, set to write its next entries at `position`."""
        cache = copy.copy(self.cache)
        cache.layers = [copy.copy(layer) for layer in cache.layers]
        for index, layer in enumerate(cache.layers):
            layer.keys, layer.values = self.get_buffer(f"keys{index}"), self.get_buffer(f"values{index}")
            layer.cumulative_length = position.clone()
        return cache
