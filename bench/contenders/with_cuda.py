"""PyTorch on CUDA in fp16, from pinned host input to pinned host output."""

from collections.abc import Callable
from typing import Any, Literal

import torch

from bench.measure import Measurement, check_and_time
from bench.suite import CASES


def prepare(row: str, mode: Literal["eager", "graph", "compiled"]) -> Measurement:
    """The last two modes replay a CUDA graph that holds the copies too."""
    case = CASES[row]()
    expected = case.expected()
    torch.backends.cudnn.benchmark = True
    module = case.module.cuda().half()
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(case.inputs[0].ndim)
    if layout:
        module = module.to(memory_format=layout)

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point():
            return tensor
        return tensor.to(torch.float16, memory_format=layout or torch.preserve_format)

    def forward(*inputs: torch.Tensor) -> list[torch.Tensor]:
        return [output.float().contiguous() for output in module(*map(convert, inputs))]

    function = torch.compile(forward) if mode == "compiled" else forward
    inputs = [tensor.pin_memory() for tensor in case.inputs]
    outputs = [torch.empty(tensor.shape).pin_memory() for tensor in expected]

    def enqueue() -> None:
        results = function(*(tensor.cuda(non_blocking=True) for tensor in inputs))
        for output, result in zip(outputs, results, strict=True):
            output.copy_(result, non_blocking=True)

    launch = enqueue if mode == "eager" else _capture(enqueue)

    def run() -> list[torch.Tensor]:
        launch()
        torch.cuda.synchronize()
        return outputs

    return check_and_time(run, expected, "fp16")


def _capture(enqueue: Callable[[], None]) -> Any:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            enqueue()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        enqueue()
    return graph.replay
