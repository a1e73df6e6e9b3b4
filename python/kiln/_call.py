"""What native calls need from Python: unusual arguments, and the GPU and stream where no array says."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from kiln import _native, _streams
from kiln._engine import engine
from kiln._error import Error
from kiln._libraries import dlpack_borrower_of, interface_borrower_of
from kiln._streams import OwnedHandle

if TYPE_CHECKING:
    from kiln._trace import Trace

DEFAULT_OPTIONS = _native.Options(True, 0, False, False, False, False, False)

active_trace: ContextVar["Trace | None"] = ContextVar("kiln_trace", default=None)


class Holder:
    """The base of kiln.Tensor, whose operators make calls."""

    __slots__ = ("_array",)
    _array: _native.Array


def borrow(name: str, value: Any) -> tuple[Any, OwnedHandle | None]:
    """An argument as a native array or a number, and its library's current stream if it has one."""
    if isinstance(value, Holder):
        return value._array, None
    borrower = dlpack_borrower_of(type(value)) or interface_borrower_of(value)
    if borrower is None:
        return _scalar(name, value), None
    runtime = engine()
    try:
        return borrower(runtime, value)
    except Error as error:
        raise Error(error.code, f"'{name}': {error}") from None


def _scalar(name: str, value: Any) -> Any:
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int | float | complex):
        raise TypeError(
            f"'{name}' is a {type(value).__name__}, and not a number or an array with __dlpack__ or "
            "__cuda_array_interface__"
        )
    return number


def checked_device(device: int | None) -> int | None:
    if device is not None and type(device) is not int:
        raise TypeError(f"a device is a GPU's ordinal, such as 0, and not {device!r}")
    return device


def place(device: int | None) -> tuple[int, OwnedHandle]:
    """That GPU or else the current one, and the current stream there."""
    device = checked_device(device)
    if device is None:
        device = engine().current_device()
    return device, _streams.current(device)


def run(program: str, arguments: dict[str, Any]) -> list[Any]:
    return engine().run(program, arguments, DEFAULT_OPTIONS, None)
