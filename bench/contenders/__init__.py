"""Who is timed. Each function takes a row, compiles in the current folder and returns a Measurement."""

import importlib
import importlib.util
import shutil
from dataclasses import dataclass

import torch

from bench.measure import Measurement

FLOAT_MODELS = ("models", "extra")
NCNN = ("ncnn", "pnnx")
WEBGPU = ("onnxruntime", "onnxscript")
IREE = ("iree", "onnxscript")


@dataclass(frozen=True)
class Contender:
    function: (
        str  # "module:name" in this package. It is imported only in a worker, since peers may be missing.
    )
    arguments: tuple[object, ...]
    groups: tuple[str, ...]
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    needs_cuda: bool = False

    def missing(self) -> list[str]:
        return [
            *(name for name in self.packages if not importlib.util.find_spec(name)),
            *(name for name in self.programs if not shutil.which(name)),
            *(["CUDA"] if self.needs_cuda and not torch.cuda.is_available() else []),
        ]

    def prepare(self, row: str) -> Measurement:
        module, name = self.function.split(":")
        prepare = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        measurement: Measurement = prepare(row, *self.arguments)
        return measurement


CONTENDERS = {
    "pumice-fp32": Contender("with_pumice:prepare", ("fp32",), (*FLOAT_MODELS, "primitives")),
    "pumice-fp16": Contender("with_pumice:prepare", ("fp16",), (*FLOAT_MODELS, "primitives", "language")),
    "pumice-int8": Contender("with_pumice:prepare", ("fp32",), ("int8",), ("torchao",)),
    "pumice-tuned": Contender("with_pumice:prepare_tuned", (), ("models",)),
    "pumice-plain": Contender("with_pumice:prepare", ("fp16", "plain"), ("models",)),
    "pumice-loading": Contender("with_pumice_files:prepare_loading", (), ("models",), programs=("pumice",)),
    "pumice-interfaces": Contender(
        "with_pumice_files:prepare_interfaces", (), FLOAT_MODELS, programs=("pumice", "bench_c_call")
    ),
    "cuda-eager": Contender("with_cuda:prepare", ("eager",), FLOAT_MODELS, needs_cuda=True),
    "cuda-graph": Contender("with_cuda:prepare", ("graph",), FLOAT_MODELS, needs_cuda=True),
    "cuda-compiled": Contender("with_cuda:prepare", ("compiled",), FLOAT_MODELS, needs_cuda=True),
    "ncnn-fp32": Contender("with_ncnn:prepare", ("fp32",), ("models",), NCNN),
    "ncnn-fp16": Contender("with_ncnn:prepare", ("fp16",), ("models",), NCNN),
    "webgpu-fp32": Contender("with_onnx:prepare_webgpu", ("fp32",), ("models",), WEBGPU),
    "webgpu-fp16": Contender("with_onnx:prepare_webgpu", ("fp16",), ("models",), WEBGPU),
    "iree-fp32": Contender("with_onnx:prepare_iree", ("fp32",), ("models",), IREE),
    "iree-fp16": Contender("with_onnx:prepare_iree", ("fp16",), ("models",), IREE),
    "llama.cpp": Contender("with_llama_cpp:prepare", (), ("language",), ("gguf",), ("llama-bench",)),
}
