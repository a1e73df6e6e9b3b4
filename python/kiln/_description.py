"""What a program is prepared for: options, tensors without addresses, and sizes that vary."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from kiln import _dtypes, _native
from kiln._call import DEFAULT_OPTIONS
from kiln._error import Error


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

    batch_invariant: bool = False
    """Makes the bits of a row's result depend on that row's inputs alone, or else refuses the call."""


@dataclass(frozen=True)
class Range:
    """A size that varies between launches: `first`, `first + step`, and so on up to `last`.

    It stands for an extent or a stride of a Spec, or for an integer argument. So does `a * size + b`.
    """

    name: str
    first: int
    last: int
    step: int = 1

    _: KW_ONLY
    _scale: int = field(default=1, repr=False)
    _offset: int = field(default=0, repr=False)

    def __add__(self, other: int) -> Range:
        return replace(self, _offset=self._offset + operator.index(other))

    def __sub__(self, other: int) -> Range:
        return self + -operator.index(other)

    def __mul__(self, other: int) -> Range:
        factor = operator.index(other)
        return replace(self, _scale=self._scale * factor, _offset=self._offset * factor)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Spec:
    """A tensor without its address, to prepare for."""

    dtype: Any
    shape: Sequence[Any]
    """Of integers and Ranges."""

    strides: Sequence[Any] | None = None
    """In elements; None for row-major order."""

    _: KW_ONLY

    align: int = 16
    """A power of two that divides the address."""

    device: int | None = None
    """The GPU's ordinal; None for that of the other arguments, or else the current one."""

    constant: bool = False
    """As Tensor.constant declares."""


def native_options(options: Options | None) -> _native.Options:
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
        bool(options.batch_invariant),
    )


def at_last_size(number: int | Range) -> int:
    if not isinstance(number, Range):
        return operator.index(number)
    last = number.last - (number.last - number.first) % max(number.step, 1)
    return number._scale * last + number._offset


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, Iterable) else [given]


def extents_of(spec: Spec) -> list[int]:
    return [at_last_size(extent) for extent in _listed(spec.shape)]


def native_example(value: Any) -> Any:
    """A Spec or a Range as the runtime takes it, at the last sizes. Anything else stays as it is."""
    if not isinstance(value, Spec):
        return at_last_size(value) if isinstance(value, Range) else value
    strides = [at_last_size(stride) for stride in _listed(value.strides)]
    return _native.Spec(
        _dtypes.name_of(value.dtype),
        extents_of(value),
        strides,
        operator.index(value.align),
        bool(value.constant),
    )


def ranges_in(arguments: Mapping[str, Any]) -> list[_native.SizeRange]:
    uses: dict[tuple[str, int, int, int], list[tuple[str, int, int, int, bool]]] = {}
    for name, value in arguments.items():
        parts = (value.shape, value.strides) if isinstance(value, Spec) else ([value],)
        for is_stride, numbers in enumerate(parts):
            for axis, size in enumerate(_listed(numbers)):
                if isinstance(size, Range):
                    use = (name, axis, size._scale, size._offset, bool(is_stride))
                    uses.setdefault((size.name, size.first, size.last, size.step), []).append(use)
    return [_native.SizeRange(*bounds, its_uses) for bounds, its_uses in uses.items()]


def device_in(arguments: Mapping[str, Any]) -> int | None:
    """The GPU that the Specs name, if any does."""
    devices = {value.device for value in arguments.values() if isinstance(value, Spec)} - {None}
    if len(devices) > 1:
        raise Error("argument", f"the Specs name several GPUs: {devices}")
    return next(iter(devices), None)
