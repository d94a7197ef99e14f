"""What ExecuTorch's runtime and the adapter add to Pumice's own time, on a model that is one delegate."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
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


def export_resnet(path: Path, copies_input: bool) -> Path:
    import torchvision
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes import MemoryPlanningPass

    program = torch.export.export(torchvision.models.resnet18().eval(), (torch.randn(1, 3, 224, 224),))
    edge = to_edge_transform_and_lower(program, partitioner=[VulkanPartitioner()])
    config = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(alloc_graph_input=copies_input))
    path.write_bytes(edge.to_executorch(config).buffer)
    return path


def compare(path: Path, seconds: float) -> None:
    model, program = pumice.load(path), Runtime.get().load_program(path)
    method = program.load_method("forward")
    inputs = [torch.randn(method.metadata.input_tensor_meta(0).sizes())]
    torch.testing.assert_close(method.execute(inputs)[0], model(*inputs))
    contenders = {"pumice": lambda: model(*inputs), "executorch": lambda: method.execute(inputs)}
    own, adapted = median_milliseconds(contenders, seconds).values()
    print(f"{path}: Pumice {own:.3f} ms, through ExecuTorch {adapted:.3f} ms ({adapted / own - 1:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files",
        type=Path,
        nargs="*",
        help=".pte files with one float32 input (default: ResNet-18, with a planned input and without)",
    )
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        names = {"copies_input.pte": True, "shares_input.pte": False}
        exported = (export_resnet(Path(folder, name), copies) for name, copies in names.items())
        for path in arguments.files or exported:
            compare(path, arguments.seconds)


if __name__ == "__main__":
    main()
