"""Kiln's own tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

import kiln
from kiln import _dtypes, _exports, _native, _streams
from kiln._call import Holder, active_trace, run
from kiln._engine import engine
from kiln._error import Error
from kiln._indexing import indexed, integers, lookup, spread
from kiln._methods import Methods

_DLPACK_CPU = 1
_DLPACK_CUDA = 2

Class = TypeVar("Class", bound=type)
Method = TypeVar("Method", bound=Callable[..., Any])


def _is_operand(value: object) -> bool:
    if isinstance(value, int | float | complex | np.generic):
        return True
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _unary(program: str) -> Callable[[Tensor], Tensor]:
    return lambda self: wrap(run(program, {"self": self})[0])


def _operator(program: str) -> Callable[[Tensor, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        if not _is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        outputs = run(program, {"self": self, "other": other})
        return wrap(outputs[0]) if outputs else self

    return apply


def _operators(symbol: str) -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    """The plain, the reflected and the in-place form."""
    forms = (f"y = self {symbol} other", f"y = other {symbol} self", f"self = self {symbol} other")
    return tuple(map(_operator, forms))


def _traced(name: str, method: Method) -> Method:
    @functools.wraps(method)
    def call(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if active_trace.get() is None:
            return method(self, *args, **kwargs)
        tracer = kiln._tracer.tracer_of(self)
        result = getattr(tracer, name)(*args, **kwargs)
        # After `self.total += x`, the object must still hold its tensor.
        return self if result is tracer else result

    return cast(Method, call)


def _traceable(kind: Class) -> Class:
    """While a function is traced, what reads or writes a tensor's elements joins the trace."""
    arithmetic = "add sub mul truediv floordiv mod matmul pow and or xor lshift rshift".split()  # noqa: SIM905
    others = "lt le gt ge eq ne neg pos abs invert getitem setitem".split()  # noqa: SIM905
    operators = [f"__{form}{name}__" for name in arithmetic for form in ("", "r", "i")]
    for name in [*operators, *(f"__{name}__" for name in others), "copy", "copy_from", "numpy", "item"]:
        setattr(kind, name, _traced(name, getattr(kind, name)))
    return kind


@_traceable
class Tensor(Holder, Methods):
    """A strided view of a GPU's memory. Each operator runs one kernel; kiln.jit fuses a formula."""

    __module__ = "kiln"
    __slots__ = ("__weakref__",)

    def __init__(self) -> None:
        raise TypeError("a tensor comes from kiln.asarray, kiln.empty or a program")

    @property
    def dtype(self) -> str:
        """As programs spell it: "f16", "bool"."""
        return self._array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(self._array.strides)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> int:
        """The GPU's ordinal."""
        return self._array.device

    def __repr__(self) -> str:
        return f"<kiln.Tensor {self.dtype}[{','.join(map(str, self.shape))}] on GPU {self.device}>"

    def copy(self) -> Tensor:
        """A new contiguous tensor."""
        return wrap(run("y = self", {"self": self})[0])

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.copy()

    # Views

    @property
    def T(self) -> Tensor:  # noqa: N802
        """With the axes reversed."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:  # noqa: N802
        """With the last two axes swapped."""
        return self.permute([*range(self.ndim - 2), -1, -2])

    def permute(self, axes: int | Sequence[int], *more: int) -> Tensor:
        return wrap(self._array.permute(integers(spread(axes, more))))

    def reshape(self, shape: int | Sequence[int], *more: int) -> Tensor:
        """One extent may be -1. Raises where the strides would need a copy."""
        return wrap(self._array.reshape(integers(spread(shape, more))))

    def view(self, dtype: Any) -> Tensor:
        """The same bytes as another dtype. Another width rescales the last axis, which must be contiguous."""
        return wrap(self._array.view(_dtypes.name_to_view_as(dtype)))

    def constant(self) -> Tensor:
        """A read-only view that a kernel may read while the one before it still runs.

        No queued work may write these elements, so synchronize after whatever filled them.
        """
        return wrap(self._array.constant())

    def __getitem__(self, index: Any) -> Tensor:
        """A view, unless the index holds a tensor. That gathers a copy."""
        if found := lookup(index):
            return wrap(run(f"y = self[{found[0]}]", {"self": self, **found[1]})[0])
        return wrap(indexed(self._array, index))

    def __setitem__(self, index: Any, value: Any) -> None:
        if found := lookup(index):
            run(f"self[{found[0]}] = value", {"self": self, **found[1], "value": value})
        else:
            run("target = value", {"target": self[index], "value": value})

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    # Arithmetic

    __add__, __radd__, __iadd__ = _operators("+")
    __sub__, __rsub__, __isub__ = _operators("-")
    __mul__, __rmul__, __imul__ = _operators("*")
    __truediv__, __rtruediv__, __itruediv__ = _operators("/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("//")
    __mod__, __rmod__, __imod__ = _operators("%")
    __matmul__, __rmatmul__, __imatmul__ = _operators("@")
    __pow__, __rpow__, __ipow__ = _operators("**")
    __and__, __rand__, __iand__ = _operators("&")
    __or__, __ror__, __ior__ = _operators("|")
    __xor__, __rxor__, __ixor__ = _operators("^")
    __lshift__, __rlshift__, __ilshift__ = _operators("<<")
    __rshift__, __rrshift__, __irshift__ = _operators(">>")

    __lt__ = _operator("y = self < other")
    __le__ = _operator("y = self <= other")
    __gt__ = _operator("y = self > other")
    __ge__ = _operator("y = self >= other")
    __eq__ = _operator("y = self == other")  # type: ignore[assignment]
    __ne__ = _operator("y = self != other")  # type: ignore[assignment]

    __neg__ = _unary("y = -self")
    __pos__ = _unary("y = +self")
    __abs__ = _unary("y = _abs(self)")
    __invert__ = _unary("y = ~self")

    __hash__ = Holder.__hash__

    # NumPy then leaves `array + tensor` to the operators above, and copies nothing to the CPU unasked.
    __array_ufunc__ = None

    # From and to the host

    def copy_from(self, source: Any, *, wait: bool = True) -> None:
        """Copies an array of the host's, of this shape and dtype.

        Without `wait`, an array from kiln.pinned must keep its values until the stream has passed the copy.
        """
        host = np.asarray(source, None if hasattr(source, "dtype") else _dtypes.NUMPY.get(self.dtype))
        if _dtypes.name_of(host.dtype) != self.dtype:
            raise Error(
                "dtype", f"cannot copy {host.dtype} to {self!r}; convert it, or assign kiln.asarray of it"
            )
        if host.shape != self.shape:
            raise Error("shape", f"cannot copy an array of shape {list(host.shape)} to {self!r}")
        upload(self._array, host, waits=bool(wait))

    def numpy(self) -> npt.NDArray[Any]:
        """Waits, and copies to the CPU. NumPy has no bf16 or fp8, so those widen to float32, exactly."""
        host = np.empty(self.shape, _dtypes.NUMPY.get(self.dtype) or _dtypes.BITS[self.dtype])
        engine().download(host.reshape(-1).view(np.uint8), self._array, _streams.current(self.device))
        return _dtypes.widen(host, self.dtype) if self.dtype in _dtypes.BITS else host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor cannot reach the CPU without a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        """Waits, and returns the only element."""
        if self.size != 1:
            raise ValueError(f"{self!r} has {self.size} elements, and not one")
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self.item())

    # To other libraries

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != _DLPACK_CPU or copy is False or self.dtype in _dtypes.BITS:
                raise BufferError(f"{self!r} cannot be exported to DLPack device {dl_device} in this way")
            return _exports.host_capsule(self.numpy(), max_version)
        # JAX's arrays never change, so to it a copy is as good as a view.
        is_copy = bool(copy) or (
            copy is None and _exports.is_asked_by_jax() and not _exports.suits_jax(self._array)
        )
        return _exports.capsule((self.copy() if is_copy else self)._array, stream, max_version, is_copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.dtype in _dtypes.BITS:
            raise AttributeError(f"the CUDA Array Interface cannot describe {self.dtype}; use DLPack")
        if _exports.is_asked_by_jax():
            raise AttributeError("JAX would keep the address and not the tensor; use jax.numpy.from_dlpack")
        return _exports.interface(self._array)


def wrap(array: _native.Array) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._array = array
    return tensor


def upload(array: _native.Array, host: npt.NDArray[Any], *, waits: bool) -> None:
    packed = np.ascontiguousarray(host, _dtypes.NUMPY.get(array.dtype)).reshape(-1)
    engine().upload(array, packed.view(np.uint8), waits, _streams.current(array.device))
