"""From a PyTorch module to a model or a file."""

import inspect
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from pumice import _native
from pumice._decompose import decompose, missing_operators
from pumice._device import DeviceLike, as_device
from pumice._errors import FileError, InvalidArgumentError, UnsupportedError
from pumice._model import FilePath, Model, Precision, wants_float16
from pumice._progress import ProgressLine
from pumice._serialize import program_json, program_weights
from pumice._signature import Parameter, Signature

type Source = torch.nn.Module | ExportedProgram | Callable[..., Any]


def compile(
    module: Source,
    example_args: Any = (),
    dynamic_shapes: Any = None,
    precision: Precision = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    device: DeviceLike = None,
) -> Model:
    """Compiles a module, a function or an ExportedProgram for the GPU.

    The model takes a copy of the weights. Buffers that the module changes become the model's state.

    Args:
        module: Anything that `torch.export` can trace. Call `eval()` on it first.
        example_args: A tuple of positional arguments, or one tensor.
        dynamic_shapes: The dimensions that may vary, as for `torch.export.export`.
        precision: "fp16" stores float32 tensors as float16. By default each keeps its own type.
        example_kwargs: Keyword arguments to trace with.
        device: An index, part of a name or a `Device`. By default the best one.

    Raises:
        UnsupportedError: With the list of all that Pumice lacks for this module.
    """
    float16 = wants_float16(precision)
    opened = as_device(device)
    program = capture(module, example_args, example_kwargs, dynamic_shapes)
    native = _native.load_program(
        program_json(program), program_weights(program), opened._native, float16, ProgressLine()
    )
    return Model(native, opened, _signature_of(program, module))


def export(
    module: Source,
    example_args: Any,
    path: FilePath,
    dynamic_shapes: Any = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Saves a standard .pt2 file that holds only operators that Pumice has. It needs no GPU.

    The arguments are those of `compile`. The file is written whole or not at all.
    """
    program = capture(module, example_args, example_kwargs, dynamic_shapes)
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pumice") as folder:
            draft = Path(folder, "model.pt2")
            with draft.open("wb") as file:
                torch.export.save(program, file)
            draft.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {target}: {error.strerror}") from error


def capture(
    module: Source, example_args: Any, example_kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> ExportedProgram:
    """Traces `module` unless it is traced already, and rewrites it into Pumice's operators."""
    if isinstance(module, ExportedProgram):
        if dynamic_shapes is not None:
            raise InvalidArgumentError("an ExportedProgram has its dynamic shapes; give them to torch.export")
        program = module
    else:
        args, kwargs = as_torch_arguments(example_args, example_kwargs)
        traceable = module if isinstance(module, torch.nn.Module) else _wrap_function(module)
        with torch.no_grad():
            program = torch.export.export(
                traceable, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
            )
    program = decompose(program)

    if missing := missing_operators(program):
        is_random = any(torch.Tag.nondeterministic_seeded in op.tags for op in missing)
        in_training = isinstance(module, torch.nn.Module) and module.training
        advice = "; the module is in training mode, so call eval() on it" if is_random and in_training else ""
        raise UnsupportedError(f"unsupported operators: {', '.join(sorted(map(str, missing)))}{advice}")
    return program


def as_torch_arguments(args: Any, kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Gives each argument a tensor of its own: export would take one tensor given twice for one input."""
    seen: set[int] = set()

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return torch.from_numpy(leaf.astype(leaf.dtype.newbyteorder("="), order="C"))
        if isinstance(leaf, torch.Tensor) and id(leaf) in seen:
            return leaf.clone()
        seen.add(id(leaf))
        return leaf

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    converted: tuple[tuple[Any, ...], dict[str, Any]] = pytree.tree_map(
        convert, (positional, dict(kwargs or {}))
    )
    return converted


def _wrap_function(function: Callable[..., Any]) -> torch.nn.Module:
    if not callable(function):
        raise InvalidArgumentError(
            f"expected a module, a function or an ExportedProgram, not a {type(function).__name__}"
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    module = torch.nn.Module()
    module.forward = function if inspect.isfunction(function) or inspect.ismethod(function) else call
    return module


def _signature_of(program: ExportedProgram, source: Source) -> Signature:
    args, kwargs = program.call_spec.in_spec.children()
    traced_names = program.module_call_graph[0].signature.forward_arg_names or []
    count = args.num_children
    names = traced_names[:count] + [f"input{position}" for position in range(len(traced_names), count)]
    pairs = zip(names + kwargs.context, args.children() + kwargs.children(), strict=True)
    parameters = [Parameter(name, None if tree.is_leaf() else tree) for name, tree in pairs]
    later_names = _positional_names(source)[count:]
    result = program.call_spec.out_spec
    return Signature(parameters, None if result.is_leaf() else result, names + later_names or None)


def _positional_names(source: Source) -> list[str]:
    function = source.forward if isinstance(source, torch.nn.Module) else source
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return []
    parameters = inspect.signature(function).parameters.values()
    return [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
