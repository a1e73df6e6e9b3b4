"""Finds tracers that a function has left in objects, where later calls would not renew them."""

import types
from collections.abc import Iterable, Iterator
from typing import Any

from kiln._error import Error
from kiln._number import Number
from kiln._structure import is_array
from kiln._tracer import Tracer

_NOT_DATA = (type, types.ModuleType, types.FunctionType)


def _holders_in(roots: Iterable[Any]) -> Iterator[Any]:
    """The dicts, lists and tuples that can be reached from there, with the attributes of objects as dicts."""
    seen, waiting = set[int](), list(roots)
    while waiting:
        value = waiting.pop()
        if id(value) in seen or isinstance(value, (*_NOT_DATA, Tracer, Number)) or is_array(value):
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | tuple):
            yield value
            waiting += _items_of(value)
        elif hasattr(value, "__dict__"):
            waiting.append(vars(value))


def _items_of(holder: Any) -> Iterable[Any]:
    return holder.values() if isinstance(holder, dict) else holder


def _has_tracer(holder: Any) -> bool:
    return any(isinstance(item, Tracer | Number) for item in _items_of(holder))


class Watch:
    """Of the constant arguments, such as `self`, from before a trace."""

    def __init__(self, objects: list[Any]) -> None:
        self._objects = objects
        self._before = [
            (holder, holder.copy()) for holder in _holders_in(objects) if not isinstance(holder, tuple)
        ]

    def check(self, results: list[Any]) -> None:
        """It puts back what a tracer has replaced."""
        if not any(map(_has_tracer, _holders_in(self._objects + results))):
            return
        for holder, before in self._before:
            if any(map(_has_tracer, _holders_in([holder]))):
                holder.clear()
                holder.update(before) if isinstance(holder, dict) else holder.extend(before)
        raise Error(
            "argument",
            "the traced function leaves one of its values in an object. Write into a tensor, as in "
            "self.x[...] = y, or return it in a tuple, list, dict or dataclass.",
        )
