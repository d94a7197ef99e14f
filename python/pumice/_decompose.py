"""Rewrites an exported program into the operators that Pumice has."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import HigherOrderOperator, OpOverload
from torch.export import ExportedProgram
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from pumice._guards import assert_conditions, hidden_conditions
from pumice._native import supports_operator

type Table = dict[OpOverload, Callable[..., Any]]

_REFERENCE_ROUNDS = 4


def decompose(program: ExportedProgram) -> ExportedProgram:
    """Returns a functional program. Operators that Pumice has stay whole, and PyTorch breaks up the rest."""
    if not hidden_conditions(program) and not _needs_retracing(program):
        return program
    program = program.run_decompositions(_core_table())
    program = _try_references(program) or program
    assert_conditions(program, hidden_conditions(program))
    return program


def missing_operators(program: ExportedProgram) -> set[OpOverload]:
    return {op for op in _targets(program) if isinstance(op, OpOverload) and not _is_supported(op)}


def _targets(program: ExportedProgram) -> Iterator[Any]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node.target for node in module.graph.nodes if node.op == "call_function")


def _is_supported(op: OpOverload) -> bool:
    return supports_operator(str(op))


def _needs_retracing(program: ExportedProgram) -> bool:
    def has_effects(op: Any) -> bool:
        if isinstance(op, OpOverload):
            return bool(op._schema.is_mutable or torch.Tag.maybe_aliasing_or_mutating in op.tags)
        return isinstance(op, HigherOrderOperator)

    weights = [*program.state_dict.values(), *program.constants.values()]
    return (
        bool(missing_operators(program))
        or any(map(has_effects, _targets(program)))
        or any(map(is_traceable_wrapper_subclass, weights))
    )


def _core_table() -> Table:
    # Not cached: importing a library can register more operators.
    table = torch.export.default_decompositions().materialize()
    return {op: rule for op, rule in table.items() if not _is_supported(op)}


def _try_references(program: ExportedProgram) -> ExportedProgram | None:
    """Goes below Core ATen, through PyTorch's reference implementations. None if that is not enough."""
    for _ in range(_REFERENCE_ROUNDS):
        rules = {op: _reference_rule(op) for op in missing_operators(program)}
        if not rules:
            return program
        if None in rules.values():
            return None
        try:
            program = program.run_decompositions(_core_table() | rules)
        except Exception:  # References fail in many ways, and the list of missing operators says more.
            return None
    return None if missing_operators(program) else program


@functools.cache
def _reference_rule(op: OpOverload) -> Any:
    # References end in `prims` operators, and each of those knows its ATen form.
    return op.impl_aten if hasattr(op, "impl_aten") else decomposition_table.get(op)
