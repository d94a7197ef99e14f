"""Makes a program check the conditions on its sizes that tracing relied on."""

from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis
from torch.utils._sympy.value_ranges import bound_sympy


def hidden_conditions(program: ExportedProgram) -> list[Any]:
    """Conditions that no range states, such as the one left by `if len(x) % 2 == 0` on a dynamic size."""
    sources = _symbol_sources(program)
    if not sources:
        return []
    node, dim = next(iter(sources.values()))
    shape_env = (node.meta["val"] if dim is None else node.meta["val"].shape[dim]).node.shape_env
    conditions = dict.fromkeys(
        shape_env.replace(guard.expr) for guard in shape_env.guards if _is_branch(guard)
    )
    return [
        condition
        for condition in conditions
        if condition.free_symbols
        and condition.free_symbols <= sources.keys()
        and not bound_sympy(condition, program.range_constraints).is_singleton()
    ]


def _is_branch(guard: Any) -> bool:
    """PyTorch's own guards are about strides, or repeat what an operator checks. Neither binds Pumice."""
    frame = guard.sloc.framework_loc
    return hasattr(frame, "filename") and not Path(frame.filename).is_relative_to(Path(torch.__file__).parent)


def assert_conditions(program: ExportedProgram, conditions: list[Any]) -> None:
    """Adds the checks to the program's graph, in place."""
    graph, sources = program.graph, _symbol_sources(program)
    traced_nodes = set(graph.nodes)
    tracer = torch.fx.proxy.GraphAppendingTracer(graph)
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        for condition in conditions:
            sizes, names = {}, {}
            for symbol in condition.free_symbols:
                node, dim = sources[symbol]
                size = node if dim is None else graph.call_function(torch.ops.aten.sym_size.int, (node, dim))
                sizes[symbol] = torch.fx.Proxy(size, tracer)
                names[symbol] = sympy.Symbol(node.name if dim is None else f"{node.name}.shape[{dim}]")
            holds = sympy_interp(PythonReferenceAnalysis, sizes, condition).node
            message = f"the model was traced for sizes where {condition.xreplace(names)}"
            graph.call_function(torch.ops.aten._assert_scalar.default, (holds, message)).meta["val"] = None
    for node in graph.nodes:
        if node not in traced_nodes and "val" not in node.meta:
            node.meta["val"] = node.target(*torch.fx.map_arg(node.args, lambda each: each.meta["val"]))
    program.graph_module.recompile()


def _symbol_sources(program: ExportedProgram) -> dict[Any, tuple[torch.fx.Node, int | None]]:
    """For each symbol, an input that has it as a size or as its value."""
    sources: dict[Any, tuple[torch.fx.Node, int | None]] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        for dim, size in enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                sources.setdefault(size.node.expr, (node, dim))
    return sources
