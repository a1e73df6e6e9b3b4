"""Borrows other libraries' arrays, with what DLPack and the CUDA Array Interface leave unsaid about each."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kiln import _dtypes, _native, _streams
from kiln._error import Error
from kiln._streams import OwnedHandle

# The array, and its library's current stream if it has one.
Borrowed = tuple[_native.Array, OwnedHandle | None]
Borrower = Callable[[_native.Engine, Any], Borrowed]

_DLPACK_ON_HOST = (1, 3)  # kDLCPU and kDLCUDAHost
_INTERFACE = "__cuda_array_interface__"
_NEWEST_INTERFACE = 3


def _from_torch(engine: _native.Engine, tensor: Any) -> Borrowed:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise Error("argument", "it requires a gradient, and Kiln records none; use detach() or no_grad()")
    if tensor.is_conj() or tensor.is_neg():
        raise Error("argument", "it is a lazy view; use resolve_conj() and resolve_neg()")
    device = tensor.get_device()
    stream = _streams.of_torch(device) if device >= 0 else _streams.DEFAULT
    # Tensor.__dlpack__ takes several times as long, and refuses parameters.
    return engine.borrow_capsule(torch.utils.dlpack.to_dlpack(tensor), False, stream), stream


def _check_strides(strides: Sequence[int], size: int) -> None:
    if any(stride % size for stride in strides):
        raise Error("argument", f"its strides {strides} are not multiples of its {size}-byte elements")


def _from_cupy(engine: _native.Engine, source: Any) -> Borrowed:
    _check_strides(source.strides, source.itemsize)
    stream = _streams.of_cupy(source.__dlpack_device__()[1])
    return engine.borrow_capsule(source.__dlpack__(stream=_streams.NO_SYNCHRONIZATION), False, stream), stream


def _capsule_of(source: Any, **stream: int) -> Any:
    try:
        return source.__dlpack__(**stream, max_version=(1, 0))
    except TypeError:
        return source.__dlpack__(**stream)


def _guard_unknown_stream(array: _native.Array) -> None:
    is_ordered = array.is_read_only or _streams.chosen.get() is not None
    array.guard = _native.Guard.HOLD if is_ordered else _native.Guard.WAIT


def _from_dlpack(engine: _native.Engine, source: Any, *, is_immutable: bool = False) -> Borrowed:
    device_type = int(source.__dlpack_device__()[0])
    # Numba's managed and mapped arrays are NumPy's too, and inherit its answer.
    if device_type in _DLPACK_ON_HOST and hasattr(source, _INTERFACE):
        return _from_interface(engine, source)
    if isinstance(source, np.ndarray):
        raise Error("argument", "it is in the CPU's memory; copy it to the GPU first, with kiln.asarray")
    _native.check_on_gpu(device_type)
    home = _streams.chosen.get() or _streams.DEFAULT
    capsule = None
    # Producers refuse a stream with all kinds of exception. Any other fault is raised by the second try.
    with contextlib.suppress(Exception):
        capsule = _capsule_of(source, stream=home[0] or _streams.LEGACY)
    if capsule is None:
        # With no stream, a producer makes its array ready for the default one.
        capsule, home = _capsule_of(source), _streams.DEFAULT
    array = engine.borrow_capsule(capsule, is_immutable, home)
    _guard_unknown_stream(array)
    return array, None


def _from_table(engine: _native.Engine, source: Any) -> Borrowed:
    array, handle = engine.borrow_by_table(source)
    return array, (handle, None)


def _from_jax(engine: _native.Engine, source: Any) -> Borrowed:
    return _from_dlpack(engine, source, is_immutable=True)


def _spec_of(interface: dict[str, Any]) -> _native.Spec:
    if interface.get("version", 0) > _NEWEST_INTERFACE:
        raise Error("argument", f"its {_INTERFACE} is of version {interface['version']}, which is too new")
    if interface.get("mask") is not None:
        raise Error("argument", "it has a mask, which Kiln would ignore")
    dtype = np.dtype(interface["typestr"])
    if not dtype.isnative or dtype.name not in _dtypes.NUMPY.values():
        raise Error("dtype", f"Kiln has no dtype {interface['typestr']!r}")
    strides = tuple(interface.get("strides") or ())
    _check_strides(strides, dtype.itemsize)
    return _native.Spec(
        _dtypes.name_of(dtype),
        [operator.index(extent) for extent in interface["shape"]],
        [operator.index(stride) // dtype.itemsize for stride in strides],
        1,
    )


def _from_interface(engine: _native.Engine, source: Any) -> Borrowed:
    try:
        interface = getattr(source, _INTERFACE)
        spec, (address, is_read_only) = _spec_of(interface), interface["data"]
        handle = interface.get("stream")
        # The array keeps its stream alive. Numba names none for the default stream, which may still be busy.
        home = _streams.DEFAULT if handle is None else (_streams.handle_of(handle), source)
        array = engine.borrow_address(operator.index(address or 0), spec, source, bool(is_read_only), home)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Error("argument", f"its {_INTERFACE} is malformed: {error!r}") from error
    if handle is None:
        _guard_unknown_stream(array)
    else:
        array.guard = _native.Guard.HOLD
    return array, None


_KNOWN: dict[str, Borrower] = {
    "torch": _from_torch,
    "cupy": _from_cupy,
    "jax": _from_jax,
    "jaxlib": _from_jax,
}


def libraries_of(kind: type) -> list[str]:
    """The packages of a type and of its bases."""
    return [base.__module__.partition(".")[0] for base in kind.__mro__]


def is_plain_torch(kind: type) -> bool:
    """A subclass may stand for anything, such as a tensor that lies on several GPUs."""
    torch = sys.modules.get("torch")
    return torch is not None and kind in (torch.Tensor, torch.nn.Parameter)


def _find_borrower(kind: type) -> Borrower | None:
    # NumPy's scalars have it too from 2.6 on, but are numbers.
    if not hasattr(kind, "__dlpack__") or issubclass(kind, np.generic):
        return None
    library = next((name for name in libraries_of(kind) if name in _KNOWN), None)
    if library is None:
        return _from_table if _native.has_exchange_table(kind) else _from_dlpack
    if is_plain_torch(kind):
        _native.read_in_place(kind)
    return _KNOWN[library]


# None for a type that is no array with __dlpack__.
dlpack_borrower_of: Callable[[type], Borrower | None] = functools.cache(_find_borrower)


def interface_borrower_of(value: Any) -> Borrower | None:
    """The interface may be an attribute of the object alone, so its type does not tell."""
    return _from_interface if hasattr(value, _INTERFACE) else None


def is_on_device(value: Any) -> bool:
    """Whether it is an array that NumPy would have to copy to the host."""
    if dlpack_borrower_of(type(value)) is not None and value.__dlpack_device__()[0] not in _DLPACK_ON_HOST:
        return True
    return hasattr(value, _INTERFACE)
