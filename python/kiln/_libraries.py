"""Borrows other libraries' arrays by DLPack, with what DLPack leaves unsaid about each."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from kiln import _native, _streams
from kiln._error import Error
from kiln._streams import Stream

# The array, and its library's current stream if it has one.
Borrowed = tuple[_native.Array, Stream | None]

_NO_SYNCHRONIZATION = -1
_LEGACY_STREAM = 1


def _from_torch(tensor: Any) -> Borrowed:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise Error("argument", "it requires a gradient, and Kiln records none; use detach() or no_grad()")
    if tensor.is_conj() or tensor.is_neg():
        raise Error("argument", "it is a lazy view; use resolve_conj() and resolve_neg()")
    # Tensor.__dlpack__ takes several times as long, and refuses parameters.
    array = _native.Array(torch.utils.dlpack.to_dlpack(tensor), False)
    array.settle(stream := _streams.of_torch(array.device))
    return array, stream


def _from_cupy(source: Any) -> Borrowed:
    size = source.itemsize
    if any(stride % size for stride in source.strides):
        raise Error("argument", f"its strides {source.strides} are not multiples of its {size}-byte elements")
    array = _native.Array(source.__dlpack__(stream=_NO_SYNCHRONIZATION), False)
    array.settle(stream := _streams.of_cupy(array.device))
    return array, stream


def _from_any(source: Any, *, is_immutable: bool = False) -> Borrowed:
    _native.check_on_gpu(int(source.__dlpack_device__()[0]))
    chosen = _streams.chosen.get()
    home = chosen or _streams.DEFAULT
    handle = home[0] or _LEGACY_STREAM
    try:
        capsule = source.__dlpack__(stream=handle, max_version=(1, 0))
    except TypeError:
        capsule = source.__dlpack__(stream=handle)
    array = _native.Array(capsule, is_immutable)
    array.settle(home)
    array.guard = _native.Guard.HOLD if array.is_read_only or chosen else _native.Guard.WAIT
    return array, None


def _from_jax(source: Any) -> Borrowed:
    return _from_any(source, is_immutable=True)


Borrower = Callable[[Any], Borrowed]

_KNOWN: dict[str, Borrower] = {
    "torch": _from_torch,
    "cupy": _from_cupy,
    "jax": _from_jax,
    "jaxlib": _from_jax,
}


def _find_borrower(kind: type) -> Borrower | None:
    if not hasattr(kind, "__dlpack__"):
        return None
    libraries = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_KNOWN[library] for library in libraries if library in _KNOWN), _from_any)


# None for a type that is not an array.
borrower_of: Callable[[type], Borrower | None] = functools.cache(_find_borrower)
