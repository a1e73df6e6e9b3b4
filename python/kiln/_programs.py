"""Running and preparing programs."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from kiln import _dtypes, _native
from kiln._call import DEFAULT_OPTIONS, gather, run
from kiln._engine import engine
from kiln._error import Error
from kiln._indexing import integers
from kiln._tensor import wrap


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a program is run."""

    dependent_launch: bool = True
    """On sm_90 and later, lets a kernel's launch overlap the end of the kernel before it."""

    candidate: int = 0
    """Which of each planner's candidates to run. 0 is the tuned or best one, and the last is general."""

    exact_shapes: bool = False
    """Compiles extents and strides into each kernel, which then serves those alone."""

    fast_math: bool = False
    """Approximates f32 division, roots and functions, fuses products with sums, and flushes subnormals."""

    portable: bool = False
    """Runs the kernels that other architectures get: without wgmma, TMA or clusters."""

    line_info: bool = False
    """Lets profilers and sanitizers name the templates' lines."""


@dataclass(frozen=True)
class Spec:
    """A tensor without its address, to prepare for."""

    dtype: Any
    shape: Sequence[int]

    strides: Sequence[int] | None = None
    """In elements; None for row-major order."""

    _: KW_ONLY

    align: int = 16
    """A power of two that divides the address."""

    device: int | None = None
    """The GPU's ordinal; None for that of the other arguments, or else the current one."""


@functools.lru_cache(1024)
def _names_in(program: str) -> frozenset[str]:
    return frozenset(re.findall(r"#.*|\w+", program))


def _check_call(program: str, arguments: dict[str, Any]) -> None:
    if not isinstance(program, str):
        raise TypeError(f"the program comes first, as a str, and not a {type(program).__name__}")
    # Such a keyword is likely meant as `out=` or `stream=` are elsewhere, and would be ignored.
    if not _names_in(program).issuperset(arguments):
        unused = next(name for name in arguments if name not in _names_in(program))
        raise Error("name", f"the program does not use the argument '{unused}'")


def _native_options(options: Options | None) -> _native.Options:
    if options is None:
        return DEFAULT_OPTIONS
    if not isinstance(options, Options):
        raise TypeError("arguments are passed by name, as in x=tensor; only kiln.Options follows the program")
    return _native.Options(
        bool(options.dependent_launch),
        operator.index(options.candidate),
        bool(options.exact_shapes),
        bool(options.fast_math),
        bool(options.portable),
        bool(options.line_info),
    )


def _result(outputs: list[_native.Array]) -> Any:
    return wrap(outputs[0]) if len(outputs) == 1 else tuple(map(wrap, outputs)) or None


def eval(program: str, options: Options | None = None, /, **arguments: Any) -> Any:
    """Queues a program on the current stream. Arguments that it assigns to are written in place.

    Returns the Tensor that it creates, a tuple of several in the order of their first assignment, or None.
    """
    _check_call(program, arguments)
    return _result(run(program, arguments, _native_options(options)))


class Operation:
    """A program that is compiled and loaded for one signature on one GPU. It comes from kiln.prepare."""

    __module__ = "kiln"

    def __init__(self, prepared: _native.Prepared, names: Sequence[str]) -> None:
        self._prepared = prepared
        self._device = prepared.device
        self._arguments = tuple(names)
        self._arguments_and_outputs = (*names, *self.outputs)

    @property
    def outputs(self) -> dict[str, Spec]:
        """The tensors that the program creates, in the order of their first assignment."""
        return {
            name: Spec(dtype, tuple(shape), device=self._device)
            for name, dtype, shape in self._prepared.outputs
        }

    def __call__(self, /, **arguments: Any) -> Any:
        """Queues the kernels into new outputs, and returns what kiln.eval would."""
        return _result(self._queue(arguments, self._arguments, is_complete=False))

    def launch(self, /, **values: Any) -> None:
        """Queues the kernels, given the outputs by name as well. It never compiles or allocates."""
        self._queue(values, self._arguments_and_outputs, is_complete=True)

    def _queue(self, given: dict[str, Any], names: tuple[str, ...], is_complete: bool) -> list[_native.Array]:
        if tuple(given) != names:
            if set(given) != set(names):
                raise TypeError(f"the call takes ({', '.join(names)}), but was given ({', '.join(given)})")
            given = {name: given[name] for name in names}
        values, _, stream = gather(given, self._device)
        return engine().launch(self._prepared, values, stream, is_complete)


def prepare(program: str, options: Options | None = None, /, **arguments: Any) -> Operation:
    """Compiles and loads a program for arguments like these, which may be Specs. It touches no tensor."""
    _check_call(program, arguments)
    specs = {name: value for name, value in arguments.items() if isinstance(value, Spec)}
    devices = {spec.device for spec in specs.values()} - {None}
    if len(devices) > 1:
        raise Error("argument", f"the Specs name several GPUs: {devices}")
    given = {name: value for name, value in arguments.items() if name not in specs}
    values, device, stream = gather(given, next(iter(devices), None))
    examples = {name: _native_spec(specs[name]) if name in specs else values[name] for name in arguments}
    return Operation(
        engine().prepare(program, examples, device, stream, _native_options(options)), list(arguments)
    )


def _native_spec(spec: Spec) -> _native.Spec:
    strides = integers(() if spec.strides is None else spec.strides)
    return _native.Spec(
        _dtypes.name_of(spec.dtype), integers(spec.shape), strides, operator.index(spec.align)
    )


def synchronize(*, device: int | None = None) -> None:
    """Waits for the current stream, and raises a fault that a kernel has reported, such as a bad length."""
    _, device, stream = gather({}, device)
    engine().synchronize(device, stream)
