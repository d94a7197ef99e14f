"""Trains the demo's digit classifier, and exports it with ExecuTorch's Vulkan partitioner.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, 1998, CC BY 4.0). sample.npy is one of its images, left out of training.
"""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.exir import to_edge_transform_and_lower
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 297


def convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    network = nn.Sequential(
        convolution(1, 16),
        convolution(16, 32),
        nn.MaxPool2d(2),
        convolution(32, 32),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimiser = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(15):
        for batch in torch.randperm(len(images)).split(50):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()
    return nn.Sequential(OrderedDict(network=network, softmax=nn.Softmax(dim=1))).eval()


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    network = train(images[:-HELD_OUT], labels[:-HELD_OUT])
    correct = network(images[-HELD_OUT:]).argmax(dim=1) == labels[-HELD_OUT:]
    print(f"{int(correct.sum())} of {HELD_OUT} held-out digits are right")

    sample = images[labels == 7][-1:].clone(memory_format=torch.contiguous_format)
    program = torch.export.export(network, (sample,))
    lowered = to_edge_transform_and_lower(program, partitioner=[VulkanPartitioner()]).to_executorch()
    folder = Path(__file__).parent
    (folder / "model.pte").write_bytes(lowered.buffer)
    np.save(folder / "sample.npy", sample.numpy())
    np.save(folder / "expected.npy", network(sample).detach().numpy())


if __name__ == "__main__":
    main()
