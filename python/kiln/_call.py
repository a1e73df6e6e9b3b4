"""Turns a call's arguments into the runtime's values, and decides where it runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kiln import _native, _streams
from kiln._engine import engine
from kiln._error import Error
from kiln._libraries import dlpack_borrower_of, interface_borrower_of
from kiln._streams import Stream

DEFAULT_OPTIONS = _native.Options(True, 0, False, False, False, False)

_NUMBERS = frozenset((bool, int, float, complex))


class Holder:
    """The base of kiln.Tensor, whose operators make calls."""

    __slots__ = ("_array",)
    _array: _native.Array


def gather(arguments: Mapping[str, Any], device: int | None = None) -> tuple[dict[str, Any], int, Stream]:
    """The values, the GPU and the stream. Unless `device` is given, the first array decides the GPU."""
    if device is not None and type(device) is not int:
        raise TypeError(f"a device is a GPU's ordinal, such as 0, and not {device!r}")
    values = {}
    stream = _streams.chosen.get()
    for name, value in arguments.items():
        if isinstance(value, Holder):
            value = value._array
        elif type(value) in _NUMBERS:
            values[name] = value
            continue
        elif (borrow := dlpack_borrower_of(type(value)) or interface_borrower_of(value)) is not None:
            runtime = engine()
            try:
                value, own_stream = borrow(runtime, value)
            except Error as error:
                raise Error(error.code, f"'{name}': {error}") from None
            if stream is None and device in (None, value.device):
                stream = own_stream
        else:
            values[name] = _scalar(name, value)
            continue
        values[name] = value
        if device is None:
            device = value.device
    if device is None:
        device = engine().current_device()
    return values, device, stream or _streams.current(device)


def _scalar(name: str, value: Any) -> Any:
    number = value.item() if isinstance(value, np.generic) else value
    if not isinstance(number, int | float | complex):
        raise TypeError(
            f"'{name}' is a {type(value).__name__}, and not a number or an array with __dlpack__ or "
            "__cuda_array_interface__"
        )
    return number


def run(
    program: str, arguments: Mapping[str, Any], options: _native.Options = DEFAULT_OPTIONS
) -> list[_native.Array]:
    return engine().run(program, *gather(arguments), options)
