"""Writes small files for the fuzzers to start from: `write_seeds.py FOLDER`."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.exir import ExecutorchBackendConfig
from torch import nn
from torch.export import Dim
from torch.nn import functional

from exporting import lower, trace
from pumice._serialize import program_json


def movement(x: torch.Tensor) -> torch.Tensor:
    parts = torch.cat([x[1:, ::2].flip(0), x.t()[:2, :2]]).repeat(1, 2).split(2)
    return functional.pad(parts[0], (1, 2)).cumsum(1).topk(2).values.view(-1)


def indexing(x: torch.Tensor) -> torch.Tensor:
    index = x.argmax(1)
    return x.index_select(1, index).gather(0, index[None]).index_put((index[:1] * 0,), x[0, :3]).softmax(1)


def branch(x: torch.Tensor) -> torch.Tensor:
    y = x.view(x.shape[0] * 2, 2).mean(0)
    return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)).nonzero()


# Called on float32[2, 4, 4, 4].
ONE_OPERATOR: list[Callable[[torch.Tensor], Any]] = [
    lambda x: torch.convolution(x, x, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1),
    lambda x: torch.convolution(x[:, :2], x, None, [2, 2], [1, 1], [1, 1], True, [1, 1], 1),
    lambda x: functional.max_pool2d(x, 2, 2, 1, 2, ceil_mode=True),
    lambda x: functional.avg_pool2d(x, 2, 2, 1, divisor_override=3),
    lambda x: functional.adaptive_avg_pool2d(x, 3),
    lambda x: functional.interpolate(x, (5, 3), mode="bilinear"),
    lambda x: functional.interpolate(x, scale_factor=1.5),
    lambda x: functional.pad(x, (1, 2), value=1.0),
    lambda x: functional.pad(x, (1, 2, 1, 1), "reflect"),
    lambda x: functional.unfold(x, 2, 2, 1, 2),
    lambda x: functional.pixel_shuffle(x, 2),
    lambda x: functional.group_norm(x, 2),
    lambda x: functional.layer_norm(x, (4, 4)),
    lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.5),
    lambda x: x.slice_scatter(x[:, 1:4:2], 1, 1, 4, 2),
    lambda x: x.select(1, 2).narrow(1, 1, 2),
    lambda x: x.split([1, 3], 1) + x.chunk(2, 1),
    lambda x: x.view(8, -1).expand(2, 8, -1).permute(2, 0, 1),
    lambda x: x.repeat(1, 2, 1, 1).roll(1, 2).repeat_interleave(2, 0),
    lambda x: x.as_strided((2, 2), (3, 1), 1).unfold(0, 2, 1),
    lambda x: x.diagonal(1, 2, 3).triu(1),
    lambda x: x.topk(2, 1).values.var(1, correction=1),
    lambda x: x.flatten(1, 2).unflatten(1, (2, 8)).sum((0, 2)),
    lambda x: torch.arange(1, 9, 2) + torch.full((4,), 3) + torch.eye(4) + torch.linspace(0, 1, 4),
]
EXTREMES = [0, -1, -9, 2**31, 2**62, 2**63 - 1, -(2**63)]


def with_extreme_arguments(document: Any) -> Iterator[str]:
    """The program with each integer argument at each extreme, which changes to bytes seldom reach."""
    for node in document["graph_module"]["graph"]["nodes"]:
        node["metadata"] = {}
        for argument in (each["arg"] for each in node["inputs"]):
            places = [(argument["as_ints"], i) for i in range(len(argument.get("as_ints", [])))]
            for holder, key in places + ([(argument, "as_int")] if "as_int" in argument else []):
                original = holder[key]
                for extreme in EXTREMES:
                    holder[key] = extreme
                    yield json.dumps(document)
                holder[key] = original


def main(folder: Path) -> None:
    models, data = folder / "model", folder / "data"
    models.mkdir(parents=True, exist_ok=True)
    data.mkdir(exist_ok=True)
    x = torch.randn(3, 4)
    cnn = nn.Sequential(
        nn.Conv2d(2, 2, 3), nn.GroupNorm(1, 2), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
    ).eval()
    transformer = nn.Sequential(nn.Embedding(4, 4), nn.TransformerEncoderLayer(4, 2, 4)).eval()
    programs = {
        "cnn": trace(cnn, (torch.randn(1, 2, 6, 6),)),
        "transformer": trace(transformer, (torch.tensor([[1], [2]]),)),
        "movement": trace(movement, (x,)),
        "indexing": trace(indexing, (x,)),
        "branch": trace(branch, (x,), ({0: Dim("rows", max=8)},)),
    }
    for name, program in programs.items():
        program.example_inputs = None
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)
        torch.export.save(program, models / f"{name}.pt2")
        (models / f"{name}.json").write_bytes(program_json(program))
        (models / f"{name}.pte").write_bytes(lower(program).buffer)
        if name in ("cnn", "movement"):
            (models / f"{name}_vulkan.pte").write_bytes(lower(program, {}).buffer)

    for number, function in enumerate(ONE_OPERATOR):
        document = json.loads(program_json(trace(function, (torch.randn(2, 4, 4, 4),))))
        for variant, text in enumerate([json.dumps(document), *with_extreme_arguments(document)]):
            (models / f"operator{number}_{variant}.json").write_text(text)

    lower(programs["cnn"], config=ExecutorchBackendConfig(external_constants=True)).write_tensor_data_to_file(
        str(data)
    )
    np.save(data / "floats.npy", x.numpy())
    np.save(data / "fortran.npy", np.ones((2, 3), ">u2", order="F"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
