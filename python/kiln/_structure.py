"""Takes arguments or results apart into leaves, which vary between calls, and their structure."""

import dataclasses
import enum
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kiln._description import Range, Spec

# What rebuilds a value from its leaves: a tag, a type, and what the tag needs. Equal ones share their traces.
Structure = tuple[Any, ...]

_LEAF, _CONSTANT, _CONTAINER = range(3)


def is_number(value: Any) -> bool:
    """A bool or an enum is a constant, since it mostly picks a branch."""
    return isinstance(value, int | float | complex | np.number) and not isinstance(value, bool | enum.Enum)


def is_array(value: Any) -> bool:
    has_protocol = hasattr(type(value), "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    return has_protocol and not isinstance(value, np.generic | type)


def is_argument(value: Any) -> bool:
    return is_number(value) or isinstance(value, Spec | Range) or is_array(value)


def _items_of(value: Any) -> tuple[tuple[Any, ...], list[Any]] | None:
    kind = type(value)
    if kind is dict or kind is OrderedDict:
        return tuple(value), list(value.values())
    if kind is list or kind is tuple:
        return tuple(range(len(value))), list(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return value._fields, list(value)  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind) if hasattr(value, field.name)]
        names = tuple(dict.fromkeys([*fields, *getattr(value, "__dict__", ())]))
        return names, [getattr(value, name) for name in names]
    return None


def flatten(value: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] = is_argument) -> Structure:
    """It appends to `leaves`, and looks into tuples, lists, dicts and dataclasses."""
    if is_leaf(value):
        leaves.append(value)
        return _LEAF, type(value)
    if (items := _items_of(value)) is None:
        return _CONSTANT, type(value), value
    keys, children = items
    return _CONTAINER, type(value), keys, tuple([flatten(child, leaves, is_leaf) for child in children])


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    tag, kind, *rest = structure
    if tag != _CONTAINER:
        return next(leaves) if tag == _LEAF else rest[0]
    keys, children = rest[0], [rebuild(child, leaves) for child in rest[1]]
    if issubclass(kind, dict):
        return kind(zip(keys, children, strict=True))
    if issubclass(kind, list | tuple):
        return kind(children) if kind in (list, tuple) else kind(*children)
    instance = object.__new__(kind)
    for key, child in zip(keys, children, strict=True):
        object.__setattr__(instance, key, child)
    return instance


def paths_of(structure: Structure, path: str) -> Iterator[str]:
    """A name for each leaf, such as "layers_0_weight"."""
    if structure[0] == _LEAF:
        yield path
    elif structure[0] == _CONTAINER:
        for key, child in zip(structure[2], structure[3], strict=True):
            yield from paths_of(child, f"{path}_{key}")


def constants_in(structure: Structure) -> list[Any]:
    if structure[0] == _CONTAINER:
        return [constant for child in structure[3] for constant in constants_in(child)]
    return [structure[2]] if structure[0] == _CONSTANT else []


def is_same(x: Structure, y: Structure) -> bool:
    """With the very same constants, which need not be comparable."""
    if x[:2] != y[:2] or x[0] == _LEAF:
        return x[:2] == y[:2]
    return x[2] is y[2] if x[0] == _CONSTANT else x[2] == y[2] and all(map(is_same, x[3], y[3]))


def without_leaf_types(structure: Structure) -> Structure:
    """A Spec then has the structure of the tensor that it stands for."""
    if structure[0] != _CONTAINER:
        return (_LEAF,) if structure[0] == _LEAF else structure
    return *structure[:3], tuple(map(without_leaf_types, structure[3]))
