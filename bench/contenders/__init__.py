"""Who is timed. Each function takes a row, compiles in the current folder and returns a Measurement."""

import importlib
import importlib.util
import shutil
from dataclasses import dataclass

import torch

from bench.measure import Measurement

FLOAT_MODELS = ("models", "extra")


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
    "pumice-plain": Contender("with_pumice:prepare", ("fp16", "plain"), ("models",)),
    "pumice-command": Contender("with_pumice:prepare_command", (), ("models",), programs=("pumice",)),
    "cuda-eager": Contender("with_cuda:prepare", ("eager",), FLOAT_MODELS, needs_cuda=True),
    "cuda-graph": Contender("with_cuda:prepare", ("graph",), FLOAT_MODELS, needs_cuda=True),
    "cuda-compiled": Contender("with_cuda:prepare", ("compiled",), FLOAT_MODELS, needs_cuda=True),
}
