"""Running and preparing programs."""

from __future__ import annotations

import functools
import re
from typing import Any

from kiln import _native
from kiln._call import borrow, checked_device, place
from kiln._description import Options, Spec, device_in, native_example, native_options, ranges_in
from kiln._engine import engine
from kiln._error import Error
from kiln._tensor import wrap


@functools.lru_cache(1024)
def _names_in(program: str) -> frozenset[str]:
    return frozenset(re.findall(r"#.*|\w+", program))


def check_call(program: str, arguments: dict[str, Any]) -> None:
    if not isinstance(program, str):
        raise TypeError(f"the program comes first, as a str, and not a {type(program).__name__}")
    # Such a keyword is likely meant as `out=` or `stream=` are elsewhere, and would be ignored.
    if not _names_in(program).issuperset(arguments):
        unused = next(name for name in arguments if name not in _names_in(program))
        raise Error("name", f"the program does not use the argument '{unused}'")


def _result(outputs: list[_native.Array]) -> Any:
    if not outputs:
        return None
    return wrap(outputs[0]) if len(outputs) == 1 else tuple(map(wrap, outputs))


def eval(program: str, options: Options | None = None, /, **arguments: Any) -> Any:
    """Queues a program on the current stream. Arguments that it assigns to are written in place.

    Returns the Tensor that it creates, a tuple of several in the order of their first assignment, or None.
    """
    check_call(program, arguments)
    return _result(engine().run(program, arguments, native_options(options), None))


class Operation(_native.Launcher):
    """A program that is compiled and loaded for one signature, or for ranges of its sizes, on one GPU.

    It comes from kiln.prepare.
    """

    __module__ = "kiln"

    def __init__(self, prepared: _native.Prepared, bound: dict[str, Any]) -> None:
        super().__init__(engine(), prepared, bound)
        self._prepared = prepared
        self._bound = bound

    @property
    def outputs(self) -> dict[str, Spec]:
        """The tensors that the program creates, in the order of their first assignment, at the last sizes."""
        return {
            name: Spec(dtype, tuple(shape), device=self._prepared.device)
            for name, dtype, shape in self._prepared.outputs
        }

    def __call__(self, /, **arguments: Any) -> Any:
        """Queues the kernels into new outputs, and returns what kiln.eval would."""
        return _result(self._run(arguments, None))

    def bind(self, /, **values: Any) -> Operation:
        """An operation that has these arguments or outputs already, and shares this one's workspace."""
        if unknown := values.keys() - self._prepared.names:
            raise TypeError(f"the operation has ({', '.join(self._prepared.names)}), and no '{min(unknown)}'")
        bound = {name: borrow(name, value)[0] for name, value in values.items()}
        return Operation(self._prepared, self._bound | bound)


def prepare_native(program: str, arguments: dict[str, Any], options: _native.Options) -> _native.Prepared:
    examples = {name: native_example(value) for name, value in arguments.items()}
    device = checked_device(device_in(arguments))
    return engine().prepare(program, examples, device, ranges_in(arguments), options)


def prepare(program: str, options: Options | None = None, /, **arguments: Any) -> Operation:
    """Compiles and loads a program for such arguments, or for Specs and Ranges. It touches no tensor."""
    check_call(program, arguments)
    return Operation(prepare_native(program, arguments, native_options(options)), {})


def synchronize(*, device: int | None = None) -> None:
    """Waits for the current stream, and raises a fault that a kernel has reported, such as a bad length."""
    engine().synchronize(*place(device))
