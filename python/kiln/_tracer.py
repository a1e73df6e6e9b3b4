"""A tensor inside a traced function. Its operations write statements, with NumPy's rules for views."""

from __future__ import annotations

import functools
import inspect
import linecache
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from kiln import _dtypes, _native
from kiln._call import active_trace, borrow
from kiln._error import Error
from kiln._indexing import spread
from kiln._methods import Methods
from kiln._number import Number, check_is_active, constant, literal, plain
from kiln._structure import is_array
from kiln._trace import Compute, Trace, line_of_user

Operator = Callable[..., Any]


class Word(str):
    """Text of the language that needs no quotes, such as a dtype."""


@dataclass
class _View:
    base: Tracer
    form: str  # Of the base's text.

    # How many the trace had when the view was last read. A temporary is a value, and misses later ones.
    writes: int

    # It is a subscript or an attribute, which the language can assign to.
    is_target: bool = False
    # For any other: gives the base back from the view's text.
    inverse: Callable[[str], str] | None = None


def _trace() -> Trace:
    trace = active_trace.get()
    if trace is None:
        raise Error("argument", "a value from inside a traced function is used outside it; return it instead")
    return trace


def _refuse_value(self: Tracer, *_: Any, **__: Any) -> NoReturn:
    file, line = line_of_user()
    raise Error(
        "argument",
        f"{file}, line {line}: Python needs a tensor's value here, but a traced function "
        "runs before there is one. Choose with kiln.where, or do this outside the function."
        f"\n  {linecache.getline(file, line).strip()}",
    )


def _operator(form: str, *, is_reflected: bool = False) -> Operator:
    return lambda *operands: operator_on_tensors(form, operands[:: -1 if is_reflected else 1])


def _operators(symbol: str) -> tuple[Operator, ...]:
    """The plain, the reflected and the in-place form."""

    def update(self: Tracer, other: Any) -> Tracer:
        if self.extents is None:
            return _result_of(f"{self.text} {symbol} {spelt(other)}", [self])  # type: ignore[no-any-return]
        self._write("", symbol, spelt(other))
        return self

    form = f"{{}} {symbol} {{}}"
    return _operator(form), _operator(form, is_reflected=True), update


class Tracer(Methods):
    """It has the attributes, operators and methods of a kiln.Tensor, but no values."""

    __slots__ = ("_name", "_shape", "_view", "dtype", "extents", "trace")
    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(self, trace: Trace, name: str, dtype: str, extents: list[int] | None) -> None:
        """Inside a lambda of attention, it has a formula for its name, and no extents."""
        self.trace = trace
        self.dtype = dtype
        self.extents = extents
        self._name = name
        self._view: _View | None = None
        self._shape: tuple[Number, ...] | None = None

    @classmethod
    def argument(cls, trace: Trace, name: str, dtype: str, extents: list[int], shape_of: Compute) -> Tracer:
        tracer = cls(trace, name, dtype, extents)
        trace.arguments.add(name)
        trace.examples[name] = _native.Spec(dtype, extents, [], 16)
        tracer._shape = tuple(
            Number(trace, f"{name}.shape[{axis}]", extent, functools.partial(_item_of, shape_of, axis))
            for axis, extent in enumerate(extents)
        )
        return tracer

    @property
    def text(self) -> str:
        check_is_active(self.trace)
        if self._view is not None and self._view.writes != self.trace.writes:
            self._name = self.trace.define(self._view.form.format(self._view.base.text))[0][0]
            self._view.writes = self.trace.writes
        return self._name

    @property
    def shape(self) -> tuple[Number, ...]:
        if self.extents is None:
            raise Error("shape", "in a score or a mask, values are single and have no shape")
        if self._shape is None:
            self._shape = tuple(
                Number(
                    self.trace,
                    f"{self._name}.shape[{axis}]",
                    extent,
                    constant(self.trace, extent).compute,
                    True,
                )
                for axis, extent in enumerate(self.extents)
            )
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape) if self.shape else 1

    def __repr__(self) -> str:
        return f"<traced {self.dtype}[{','.join(map(str, self.extents or ()))}]>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tracer]:
        return (self[i] for i in range(len(self)))

    def copy(self) -> Tracer:
        return _result_of(self.text, [self])  # type: ignore[no-any-return]

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Tracer:
        return self.copy()

    # Views

    def _viewed(self, form: str, **kind: Any) -> Tracer:
        view: Tracer = _result_of(form.format(self.text), [self])
        view._view = _View(self, form, self.trace.writes, **kind)
        return view

    @property
    def T(self) -> Tracer:  # noqa: N802
        return self._viewed("{}.T", is_target=True)

    @property
    def mT(self) -> Tracer:  # noqa: N802
        return self._viewed("{}.mT", is_target=True)

    def permute(self, axes: Any, *more: Any) -> Tracer:
        order = spread(axes, more)

        def inverse(text: str) -> str:
            places = [int(axis) % self.ndim for axis in order]
            return f"permute({text}, {spelt([places.index(axis) for axis in range(self.ndim)])})"

        return self._viewed(f"permute({{}}, {spelt(order)})", inverse=inverse)

    def swapaxes(self, axis1: Any, axis2: Any) -> Tracer:
        form = f"swapaxes({{}}, {spelt(axis1)}, {spelt(axis2)})"
        return self._viewed(form, inverse=form.format)

    def reshape(self, shape: Any, *more: Any) -> Tracer:
        form = f"reshape({{}}, {spelt(spread(shape, more))})"
        return self._viewed(form, inverse=lambda text: f"reshape({text}, {spelt(self.shape)})")

    def broadcast_to(self, shape: Any) -> Tracer:
        return self._viewed(f"broadcast_to({{}}, {spelt(shape)})")

    def view(self, dtype: Any) -> Tracer:
        form = f"bitcast({{}}, {_dtypes.name_to_view_as(dtype)})"
        return self._viewed(form, inverse=lambda text: f"bitcast({text}, {self.dtype})")

    def __getitem__(self, index: Any) -> Tracer:
        items = index if isinstance(index, tuple) else (index,)
        subscript = _subscript(items)
        if self.extents is None or any(isinstance(item, Tracer) and item.extents is None for item in items):
            return Tracer(self.trace, self.text + subscript, self.dtype, None)
        if any(isinstance(item, Tracer) or is_array(item) for item in items):
            picked: Tracer = _result_of(self.text + subscript, [self])
        else:
            picked = self._viewed("{}" + subscript, is_target=True)
        self._note_counts(items)
        return picked

    def _note_counts(self, items: tuple[Any, ...]) -> None:
        """A slice whose ends move may be cut short at the end of its axis."""
        indexing = [item for item in items if item is not None]
        gap = next((i for i, item in enumerate(indexing) if item is ...), len(indexing))
        for i, item in enumerate(indexing):
            parts = (item.start, item.stop, item.step) if isinstance(item, slice) else ()
            if self.extents is not None and any(isinstance(part, Number) for part in parts):
                extent = self.extents[i if i < gap else i - len(indexing)]
                self.trace.causes_of_shapes.append(functools.partial(_count_of, extent, parts))

    # Writes

    def __setitem__(self, index: Any, value: Any) -> None:
        subscript = _subscript(index if isinstance(index, tuple) else (index,))
        view = value._view if isinstance(value, Tracer) else None
        # `x[i] += v` has written through the view already.
        if view is None or view.base is not self or view.form != "{}" + subscript:
            self._write(subscript, "", spelt(value))

    def _write(self, path: str, symbol: str, value: str) -> None:
        """`self path symbol= value`, where the path is a subscript or empty."""
        view, trace = self._view, self.trace
        if view is not None and view.is_target:
            return view.base._write(view.form.format("") + path, symbol, value)
        if view is not None and (view.inverse is None or (path and self._root()._name in trace.arguments)):
            raise Error(
                "argument",
                f"cannot write through {view.form.format('x')}; subscript the tensor itself, "
                "or pass it in that shape",
            )
        name = self.text
        if path or name in trace.arguments:
            trace.origins.pop(name, None)
            trace.write(f"{name}{path} {symbol}= {value}")
        else:
            self._replace(f"{name} {symbol} {value}" if symbol else value)
        if view is not None and view.inverse is not None:
            view.base._write("", "", view.inverse(self._name))
        return None

    def _replace(self, expression: str) -> None:
        """A whole temporary is written by making another, which costs no memory."""
        name, dtype, extents = self.trace.define(expression)[0]
        if extents != self.extents:
            raise Error("shape", f"a value of shape {extents} cannot be written in place to {self!r}")
        self._name = name if dtype == self.dtype else self.trace.define(f"cast({name}, {self.dtype})")[0][0]
        self.trace.writes += 1

    def _root(self) -> Tracer:
        return self if self._view is None else self._view.base._root()

    def _target(self) -> str:
        """As a user's kernel must be given what it writes."""
        view = self._view
        return view.form.format(view.base._target()) if view is not None else self.text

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

    __lt__ = _operator("{} < {}")
    __le__ = _operator("{} <= {}")
    __gt__ = _operator("{} > {}")
    __ge__ = _operator("{} >= {}")
    __eq__ = _operator("{} == {}")
    __ne__ = _operator("{} != {}")

    __neg__ = _operator("-{}")
    __pos__ = _operator("+{}")
    __abs__ = _operator("_abs({})")
    __invert__ = _operator("~{}")

    __bool__ = __int__ = __index__ = __float__ = __complex__ = __array__ = _refuse_value
    item = numpy = tolist = copy_from = _refuse_value


def _item_of(compute: Compute, index: int, leaves: Sequence[Any]) -> Any:
    return compute(leaves)[index]


def _count_of(extent: int, parts: tuple[Any, ...], leaves: Sequence[Any]) -> int:
    return len(
        range(extent)[slice(*(part.compute(leaves) if isinstance(part, Number) else part for part in parts))]
    )


def tracer_of(value: Any) -> Tracer:
    """An array that the function did not get as an argument becomes one more of the program's."""
    trace = _trace()
    if isinstance(value, Tracer | Number):
        return value if isinstance(value, Tracer) else _result_of(f"full((), {spelt(value)})", [])
    if id(value) not in trace.tracers_of_captured:
        name = trace.names.new("captured")
        array, _ = borrow(name, value)
        trace.captured[name] = value
        trace.tracers_of_captured[id(value)] = Tracer.argument(
            trace, name, array.dtype, array.shape, lambda _: array.shape
        )
    return trace.tracers_of_captured[id(value)]  # type: ignore[no-any-return]


def spelt(value: Any) -> str:
    """As one operand of the language."""
    value = plain(value)
    if isinstance(value, Number):
        check_is_active(value.trace)
    if isinstance(value, Tracer | Number):
        return value.text
    if isinstance(value, int | float | complex):
        return literal(value)
    if value is None or value is ... or isinstance(value, str):
        return "..." if value is ... else value if isinstance(value, Word) else repr(value)
    if isinstance(value, tuple | list | range):
        return "(" + "".join(f"{spelt(item)}, " for item in value) + ")"
    if is_array(value):
        return tracer_of(value).text
    if callable(value):
        return _lambda(value)
    raise TypeError(f"a traced function cannot compute with a {type(value).__name__}")


def _subscript(items: tuple[Any, ...]) -> str:
    def one(item: Any) -> str:
        if isinstance(item, bool | list):
            raise IndexError(
                f"an index is an integer, a slice, None, '...' or a tensor, and not a {type(item).__name__}"
            )
        if not isinstance(item, slice):
            return spelt(item)
        return ":".join("" if part is None else spelt(part) for part in (item.start, item.stop, item.step))

    return f"[{', '.join(map(one, items)) or '...'}]"


def _lambda(function: Operator) -> str:
    trace = _trace()
    required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    names = [trace.names.new(parameter.name) for parameter in required]
    return f"lambda {', '.join(names)}: {spelt(function(*(Tracer(trace, name, '', None) for name in names)))}"


def _result_of(expression: str, operands: Sequence[Any], count: int = 1) -> Any:
    trace = _trace()
    if any(isinstance(operand, Tracer) and operand.extents is None for operand in operands):
        return Tracer(trace, f"({expression})", "", None)
    results = [Tracer(trace, *described) for described in trace.define(expression, count)]
    return results[0] if count == 1 else tuple(results)


def operator_on_tensors(form: str, operands: Sequence[Any]) -> Any:
    if not all(
        isinstance(plain(x), Tracer | Number | int | float | complex) or is_array(x) for x in operands
    ):
        return NotImplemented
    return _result_of(form.format(*map(spelt, operands)), operands)


def _listed(operands: Sequence[str], keywords: Mapping[str, Any]) -> str:
    return ", ".join([*operands, *(f"{name}={spelt(value)}" for name, value in keywords.items())])


def call_function(name: str, operands: Sequence[Any], keywords: Mapping[str, Any], count: int = 1) -> Any:
    expression = f"{name}({_listed([spelt(operand) for operand in operands], keywords)})"
    return _result_of(expression, [*operands, *keywords.values()], count)


def launch_kernel(name: str, operands: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """A keyword that is a string or a dtype names a type."""
    targets = [tracer_of(x)._target() if isinstance(x, Tracer) or is_array(x) else spelt(x) for x in operands]
    numbers = (Number, int, float, tuple, list)
    given = {
        key: x if isinstance(plain(x), numbers) else Word(_dtypes.name_of(x)) for key, x in keywords.items()
    }
    _trace().write(f"{name}({_listed(targets, given)})")
