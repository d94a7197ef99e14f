"""ONNX Runtime's WebGPU provider and IREE's Vulkan target, both on the model exported to ONNX."""

import os
import subprocess
import sys
from typing import Any

import torch

from bench.measure import Measurement, check_and_time
from bench.suite import CASES


def _export(row: str, precision: str) -> tuple[list[Any], tuple[torch.Tensor, ...]]:
    """Writes model.onnx, and returns its inputs and the expected outputs. Casts are not timed."""
    case = CASES[row]()
    expected = case.expected()
    dtype = torch.float16 if precision == "fp16" else torch.float32
    inputs = tuple(tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in case.inputs)
    torch.onnx.export(case.module.to(dtype), inputs, "model.onnx", external_data=False, verbose=False)
    return [tensor.numpy() for tensor in inputs], expected


def prepare_webgpu(row: str, precision: str) -> Measurement:
    import onnxruntime

    inputs, expected = _export(row, precision)
    provider = "WebGpuExecutionProvider"
    session = onnxruntime.InferenceSession(
        "model.onnx", providers=[(provider, {"validationMode": "disabled"})]
    )
    if provider not in session.get_providers():
        raise RuntimeError("ONNX Runtime fell back to the CPU")
    feeds = {value.name: array for value, array in zip(session.get_inputs(), inputs, strict=True)}
    return check_and_time(lambda: session.run(None, feeds), expected, precision)


def prepare_iree(row: str, precision: str) -> Measurement:
    """For the first GPU architecture in IREE_VULKAN_TARGET that compiles, or else a portable baseline."""
    from iree import compiler, runtime

    inputs, expected = _export(row, precision)
    subprocess.run(
        [sys.executable, "-m", "iree.compiler.tools.import_onnx", "model.onnx", "-o", "model.mlir"],
        check=True,
    )
    flags = [
        "--iree-hal-target-device=vulkan",
        "--iree-opt-level=O3",
        "--iree-hal-external-resources-mappable",
    ]
    targets = os.environ.get("IREE_VULKAN_TARGET", "vp_android_baseline_2022").split(",")
    for target in targets:
        try:
            code = compiler.compile_file("model.mlir", extra_args=[*flags, f"--iree-vulkan-target={target}"])
            break
        except compiler.CompilerToolError:
            if target == targets[-1]:
                raise
    module = runtime.load_vm_flatbuffer(code, driver="vulkan")

    def run() -> list[Any]:
        results = module.main_graph(*inputs)
        return [result.to_host() for result in (results if isinstance(results, tuple) else [results])]

    return check_and_time(run, expected, precision)
