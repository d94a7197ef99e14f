"""Nested containers as a file describes them, without PyTorch."""

import json
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pumice._errors import InvalidModelError


class Tree(Protocol):
    """The part of PyTorch's TreeSpec that a call needs."""

    def flatten_up_to(self, value: Any, /) -> list[Any]: ...
    def unflatten(self, leaves: Sequence[Any], /) -> Any: ...


class Record(dict[str, Any]):
    """Stands in for a class that a file only names. Fields read by attribute, key or position."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: str | int) -> Any:
        return list(self.values())[key] if isinstance(key, int) else super().__getitem__(key)


@dataclass(frozen=True)
class FileTree:
    """A leaf if `container` is None. `keys` is set for mappings and records."""

    container: type | None = None
    children: tuple["FileTree", ...] = ()
    keys: tuple[Any, ...] | None = None

    def flatten_up_to(self, value: Any, /) -> list[Any]:
        if self.container is None:
            return [value]
        pairs = zip(self.children, self._parts(value), strict=True)
        return [leaf for child, part in pairs for leaf in child.flatten_up_to(part)]

    def _parts(self, value: Any) -> Sequence[Any]:
        if self.keys is None:
            if isinstance(value, tuple | list) and len(value) == len(self.children):
                return value
            raise ValueError(f"expected a sequence of {len(self.children)}")
        if isinstance(value, Mapping) and set(value) == set(self.keys):
            return [value[key] for key in self.keys]
        if self.container is Record and all(hasattr(value, key) for key in self.keys):
            return [getattr(value, key) for key in self.keys]
        raise ValueError(f"expected the keys {list(self.keys)}")

    def unflatten(self, leaves: Sequence[Any], /) -> Any:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.container is None:
            return next(leaves)
        parts = [child._build(leaves) for child in self.children]
        return self.container(parts if self.keys is None else zip(self.keys, parts, strict=True))

    @property
    def num_leaves(self) -> int:
        return 1 if self.container is None else sum(child.num_leaves for child in self.children)


def flat_tuple(length: int) -> FileTree:
    return FileTree(tuple, (FileTree(),) * length)


def parse_tree(text: str) -> FileTree:
    """Reads the JSON of `torch.utils._pytree.treespec_dumps`. It imports nothing that the file names."""
    try:
        return _parse_node(json.loads(text)[1])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InvalidModelError(
            f"the nesting of the model's inputs or outputs is damaged: {error}"
        ) from error


def _parse_node(node: dict[str, Any]) -> FileTree:
    name = node["type"]
    if name is None:
        return FileTree()
    children = tuple(_parse_node(child) for child in node["children_spec"])
    keys = _parse_keys(node["context"], len(children))
    if keys is None:
        return FileTree(list if name == "builtins.list" else tuple, children)
    mappings = {"builtins.dict": dict, "collections.OrderedDict": OrderedDict}
    return FileTree(mappings.get(name, Record), children, keys)


def _parse_keys(context: Any, count: int) -> tuple[Any, ...] | None:
    """A mapping's context lists its keys. A dataclass's holds that list, then the fields that are None."""
    if not isinstance(context, str) or not context.startswith("["):
        return None
    keys = json.loads(context)
    if keys and isinstance(keys[0], list):
        keys = keys[0]
    return tuple(keys) if len(keys) == count else None
