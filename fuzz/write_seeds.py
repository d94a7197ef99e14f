"""Writes small valid files for the fuzzers to start from: `write_seeds.py FOLDER`."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from executorch.exir import ExecutorchBackendConfig
from torch import nn
from torch.export import Dim

from exporting import lower, trace


def movement(x: torch.Tensor) -> torch.Tensor:
    parts = torch.cat([x[1:, ::2].flip(0), x.t()[:2, :2]]).repeat(1, 2).split(2)
    return nn.functional.pad(parts[0], (1, 2)).cumsum(1).topk(2).values.view(-1)


def indexing(x: torch.Tensor) -> torch.Tensor:
    index = x.argmax(1)
    return x.index_select(1, index).gather(0, index[None]).index_put((index[:1] * 0,), x[0, :3]).softmax(1)


def branch(x: torch.Tensor) -> torch.Tensor:
    y = x.view(x.shape[0] * 2, 2).mean(0)
    return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)).nonzero()


def main(folder: Path) -> None:
    models, data = folder / "model", folder / "data"
    models.mkdir(parents=True, exist_ok=True)
    data.mkdir(exist_ok=True)
    x = torch.randn(3, 4)
    cnn = nn.Sequential(
        nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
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
        with zipfile.ZipFile(models / f"{name}.pt2") as archive:
            (models / f"{name}.json").write_bytes(archive.read(f"{name}/models/model.json"))
        (models / f"{name}.pte").write_bytes(lower(program).buffer)
        if name != "branch":
            (models / f"{name}_vulkan.pte").write_bytes(lower(program, {}).buffer)

    lower(programs["cnn"], config=ExecutorchBackendConfig(external_constants=True)).write_tensor_data_to_file(
        str(data)
    )
    np.save(data / "floats.npy", x.numpy())
    np.save(data / "fortran.npy", np.ones((2, 3), ">u2", order="F"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
