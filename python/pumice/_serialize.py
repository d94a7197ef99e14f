"""Hands an exported program to the engine's .pt2 reader, without writing an archive."""

import json
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch.export import ExportedProgram
from torch.export.graph_signature import SymBoolArgument

from pumice._errors import UnsupportedError
from pumice._model import host_capsule


def program_json(program: ExportedProgram) -> bytes:
    """The program as a .pt2 holds it, less the nesting of inputs and outputs, which can be of any class."""
    try:
        serializer = serialize.GraphModuleSerializer(program.graph_signature, [])
        _allow_bool_results(serializer)
        graph_module = serializer.serialize(program.graph_module)
    except serialize.SerializeError as error:
        raise UnsupportedError(
            f"PyTorch cannot serialise this program: {str(error).splitlines()[0]}"
        ) from error
    for node in graph_module.graph.nodes:  # Stack traces would be most of the text.
        node.metadata = {key: text for key, text in node.metadata.items() if key == "nn_module_stack"}
    document = schema.ExportedProgram(
        graph_module=graph_module,
        opset_version={},
        range_constraints=serialize.serialize_range_constraints(program.range_constraints),
        schema_version=schema.SchemaVersion(*schema.SCHEMA_VERSION),
        torch_version=torch.__version__,
    )
    return json.dumps(serialize._dataclass_to_dict(document), cls=serialize.EnumEncoder).encode()


def _allow_bool_results(serializer: Any) -> None:
    """The format can hold a bool that the program computes, but PyTorch's writer fails on one."""
    usual = serializer.serialize_argument_spec

    def serialize_spec(spec: Any) -> Any:
        if not isinstance(spec, SymBoolArgument):
            return usual(spec)
        return schema.Argument.create(as_sym_bool=schema.SymBoolArgument.create(as_name=spec.name))

    serializer.serialize_argument_spec = serialize_spec


def program_weights(program: ExportedProgram) -> list[tuple[list[str], Any]]:
    """Each distinct tensor as a DLPack capsule, with all of its names. State is never merged."""
    signature = program.graph_signature
    mutated = {*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()}
    tensors = {**program.constants, **program.state_dict}
    distinct: dict[Any, tuple[list[str], Any]] = {}
    for name in dict.fromkeys(spec.target for spec in signature.input_specs):
        tensor = tensors.get(name)
        if not isinstance(tensor, torch.Tensor):
            continue
        if tensor.is_meta or tensor.layout != torch.strided or tensor.is_quantized or tensor.is_complex():
            raise UnsupportedError(f"'{name}' is not a dense tensor of real numbers with its data loaded")
        key = name if name in mutated else (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if key not in distinct:
            distinct[key] = ([], host_capsule(torch, tensor))
        distinct[key][0].append(name)
    return list(distinct.values())
