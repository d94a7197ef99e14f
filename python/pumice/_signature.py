"""Between a Python call and the flat inputs and outputs of a method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pumice._errors import InvalidArgumentError, InvalidModelError
from pumice._reports import MethodInfo
from pumice._trees import FileTree, Tree, flat_tuple, parse_tree


@dataclass(frozen=True)
class Parameter:
    name: str
    tree: Tree | None  # None for a lone tensor or number.


class Signature:
    """Binds arguments by position or name, as the module's `forward` does.

    Args:
        parameters: In the order of the flat inputs.
        result: None if the result is a lone tensor or number.
        positions: The names that positional arguments bind to, if not those of `parameters` in order.
    """

    def __init__(
        self,
        parameters: Sequence[Parameter],
        result: Tree | None,
        positions: Sequence[str] | None = None,
    ) -> None:
        self.result = result
        self._parameters = parameters
        self._names = [parameter.name for parameter in parameters]
        self._positions = self._names if positions is None else positions
        is_flat = all(parameter.tree is None for parameter in parameters)
        in_order = self._positions[: len(parameters)] == self._names
        # A call with this many positional arguments and no others is flat already.
        self.flat_count = len(parameters) if is_flat and in_order else -1

    def flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        given = dict(zip(self._positions, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs) or given.keys() != set(self._names):
            keywords = f" and the keywords {', '.join(kwargs)}" if kwargs else ""
            raise InvalidArgumentError(
                f"the model takes ({', '.join(self._names)}), but got {len(args)} positional{keywords}"
            )
        leaves = []
        for parameter in self._parameters:
            value = given[parameter.name]
            try:
                leaves += [value] if parameter.tree is None else parameter.tree.flatten_up_to(value)
            except ValueError as error:
                raise InvalidArgumentError(f"input '{parameter.name}' is nested wrongly: {error}") from None
        return leaves


def signature_from_file(method: MethodInfo) -> Signature:
    output_count = sum(output.mutated_input is None for output in method.outputs)
    if method.output_tree:
        result = parse_tree(method.output_tree)
    else:
        result = FileTree() if output_count == 1 else flat_tuple(output_count)
    args, kwargs = _argument_trees(method)
    if args.num_leaves + kwargs.num_leaves != len(method.inputs) or result.num_leaves != output_count:
        raise InvalidModelError(f"the nesting of method '{method.name}' does not fit its inputs and outputs")

    names, first_leaf = [], 0
    for position, tree in enumerate(args.children):
        name = method.inputs[first_leaf].name if tree.container is None else ""
        names.append(name if name and name not in names else f"input{position}")
        first_leaf += tree.num_leaves
    pairs = zip([*names, *(kwargs.keys or ())], args.children + kwargs.children, strict=True)
    return Signature([Parameter(name, _unless_leaf(tree)) for name, tree in pairs], _unless_leaf(result))


def _argument_trees(method: MethodInfo) -> tuple[FileTree, FileTree]:
    if not method.input_tree:
        return flat_tuple(len(method.inputs)), FileTree(dict, (), ())
    match parse_tree(method.input_tree).children:
        case (args, kwargs) if kwargs.container is dict:
            return args, kwargs
    raise InvalidModelError(f"the inputs of method '{method.name}' are not arguments and keywords")


def _unless_leaf(tree: FileTree) -> FileTree | None:
    return None if tree.container is None else tree
