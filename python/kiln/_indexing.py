"""NumPy's indexing: views, and the text of a subscript that holds an index tensor."""

import operator
from collections.abc import Iterable
from typing import Any

from kiln import _native
from kiln._libraries import is_on_device


def lookup(index: Any) -> tuple[str, dict[str, Any]] | None:
    """The subscript as program text, and the tensors that it names. None if it holds no tensor."""
    items = index if isinstance(index, tuple) else (index,)
    tensors = {f"index{i}": item for i, item in enumerate(items) if is_on_device(item)}
    if not tensors:
        return None
    names = iter(tensors)
    return ", ".join(next(names) if is_on_device(item) else _spelt(item) for item in items), tensors


def _spelt(item: Any) -> str:
    if item is None or item is ...:
        return "None" if item is None else "..."
    if isinstance(item, slice):
        return ":".join(map(_spelt, (item.start, item.stop, item.step)))
    return str(max(min(_integer(item), 1 << 62), -1 << 62))


def indexed(array: _native.Array, index: Any) -> _native.Array:
    items = index if isinstance(index, tuple) else (index,)
    ellipses = sum(item is ... for item in items)
    consumed = sum(item is not None for item in items) - ellipses
    skipped = len(array.shape) - consumed
    if ellipses > 1:
        raise IndexError("an index can hold only one '...'")
    if skipped < 0:
        raise IndexError(f"{consumed} indices are too many for rank {len(array.shape)}")

    axis = 0
    for item in items:
        shape = array.shape
        if item is ...:
            axis += skipped
        elif item is None:
            array = array.reshape([*shape[:axis], 1, *shape[axis:]])
            axis += 1
        elif isinstance(item, slice):
            array = _sliced(array, axis, range(shape[axis])[item])
            axis += 1
        else:
            array = array.select(axis, _position(item, shape[axis]))
    return array


def _sliced(array: _native.Array, axis: int, chosen: range) -> _native.Array:
    if len(chosen) <= 1:
        start = chosen.start if chosen else 0
        return array.slice(axis, start, start + len(chosen), 1)
    return array.slice(axis, chosen.start, chosen.stop if chosen.stop >= 0 else None, chosen.step)


def _integer(item: Any) -> int:
    # To NumPy, a bool or an array is a mask or a gather.
    if isinstance(item, bool) or not hasattr(item, "__index__") or getattr(item, "shape", None):
        kind = type(item).__name__
        raise IndexError(
            f"an index is an integer, a slice, None, '...' or a tensor on the GPU, and not a {kind}"
        )
    return operator.index(item)


def _position(item: Any, extent: int) -> int:
    position = _integer(item)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of range for an extent of {extent}")
    return position


def integers(given: int | Iterable[int]) -> list[int]:
    return [operator.index(item) for item in (given if isinstance(given, Iterable) else [given])]


def spread(first: Any, more: tuple[Any, ...]) -> Any:
    """A shape or axes, from `f((2, 3))` or from `f(2, 3)`."""
    return (first, *more) if more else first
