"""What ExecuTorch's runtime and the adapter add to Pumice's own time, on a ResNet-18 in one delegate."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

import pumice
import pumice.executorch


def median_milliseconds(contenders: dict[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """The contenders take turns, so that they see the same clock. The first half is warm-up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + 2 * seconds
    while time.perf_counter() < end:
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(each[len(each) // 2 :]) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=224, help="the height and width of the image")
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()

    module, image = torchvision.models.resnet18().eval(), torch.randn(1, 3, arguments.side, arguments.side)
    edge = to_edge_transform_and_lower(
        torch.export.export(module, (image,)), partitioner=[VulkanPartitioner()]
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pte")
        path.write_bytes(edge.to_executorch().buffer)
        model, program = pumice.load(path), Runtime.get().load_program(path)
        method = program.load_method("forward")
        torch.testing.assert_close(method.execute([image])[0], module(image), rtol=1e-3, atol=1e-3)
        contenders = {"pumice": lambda: model(image), "executorch": lambda: method.execute([image])}
        own, adapted = median_milliseconds(contenders, arguments.seconds).values()
    print(f"Pumice {own:.3f} ms, through ExecuTorch {adapted:.3f} ms ({adapted / own - 1:+.1%})")


if __name__ == "__main__":
    main()
