"""A number inside a traced function. It stays a launch-time scalar until Python needs its value."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kiln._call import active_trace
from kiln._error import Error
from kiln._trace import Compute, Guard, Trace, line_of_user

Operator = Callable[..., Any]

_numbers = itertools.count()

# What NumPy calls for an operator with one of its numbers on the left.
_UFUNCS = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
}


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def literal(number: complex) -> str:
    """As one operand of the language."""
    if isinstance(number, complex):
        return f"({literal(number.real)} + {literal(number.imag)} * 1j)"
    text = repr(
        number if isinstance(number, bool) else int(number) if isinstance(number, int) else float(number)
    )
    return f"({text})" if text.startswith("-") else text


def check_is_active(trace: Trace) -> None:
    if active_trace.get() is not trace:
        raise Error("argument", "a value from inside a traced function is used outside it; return it instead")


class _Formula:
    """A Compute that works each of its terms out once, however often and however deep they are used."""

    def __init__(self, function: Operator, operands: list[Compute]) -> None:
        self.function = function
        self.operands = operands
        self.number = next(_numbers)

    @functools.cached_property
    def _terms(self) -> list[_Formula]:
        """Each after its operands."""
        found, waiting = {self}, [self]
        while waiting:
            new = {term for term in waiting.pop().operands if isinstance(term, _Formula)} - found
            found |= new
            waiting += new
        return sorted(found, key=lambda term: term.number)

    def __call__(self, leaves: Sequence[Any]) -> Any:
        values: dict[Compute, Any] = {}
        for term in self._terms:
            values[term] = term.function(*[values[x] if x in values else x(leaves) for x in term.operands])
        return values[self]


def _arithmetic(function: Operator, form: str, *, is_reflected: bool = False) -> Operator:
    def apply(self: Number, *others: Any) -> Any:
        operands = [self, *map(plain, others)][:: -1 if is_reflected else 1]
        if all(isinstance(operand, Number | int | float | complex) for operand in operands):
            return self._derived(function, operands, form)
        # Another library's array does not know what this is.
        return _tracer_module().operator_on_tensors(form, operands)

    return apply


def _both(function: Operator, symbol: str) -> tuple[Operator, Operator]:
    form = f"{{}} {symbol} {{}}"
    return _arithmetic(function, form), _arithmetic(function, form, is_reflected=True)


def _comparison(function: Operator, symbol: str) -> Operator:
    def compare(self: Number, other: Any) -> Any:
        if isinstance(plain(other), Number | int | float | complex):
            return self._derived(function, [self, plain(other)]).assumed()
        return _tracer_module().operator_on_tensors(f"{{}} {symbol} {{}}", [self, other])

    return compare


def _conversion(function: Operator) -> Operator:
    return lambda self, *more: self._derived(function, [self, *more]).assumed()


def _tracer_module() -> Any:
    from kiln import _tracer

    return _tracer


class Number:
    """An argument, an extent, or arithmetic on those."""

    __slots__ = ("compute", "is_inferred", "text", "trace", "value")

    def __init__(
        self, trace: Trace, text: str, value: Any, compute: Compute, is_inferred: bool = False
    ) -> None:
        self.trace = trace
        self.text = text
        self.value = value  # In the call that is being traced.
        self.compute = compute
        self.is_inferred = is_inferred  # An extent that is no argument's goes into it, as a constant.

    def declare(self) -> Number:
        """Makes its text a variable of the trace."""
        is_too_wide = isinstance(self.value, int) and not -(2**63) <= self.value < 2**63
        self.trace.examples[self.text] = (
            math.copysign(2.0**63, -1 if self.value < 0 else 1) if is_too_wide else self.value
        )
        self.trace.computes[self.text] = self.compute
        return self

    def assumed(self) -> Any:
        """Its value, which later calls must then have too."""
        check_is_active(self.trace)
        self.trace.guards.append(Guard(self.compute, self.value, line_of_user()))
        if self.is_inferred:
            self.trace.use_of_inferred_shape = line_of_user()
        return self.value

    def _derived(self, function: Operator, operands: list[Any], form: str = "") -> Number:
        check_is_active(self.trace)
        numbers = [n if isinstance(n, Number) else constant(self.trace, n) for n in operands]
        derived = Number(
            self.trace,
            self.trace.temporary(),
            function(*(number.value for number in numbers)),
            _Formula(function, [number.compute for number in numbers]),
            any(number.is_inferred for number in numbers),
        )
        if not form:
            return derived
        self.trace.lines.append(
            (f"{derived.text} = {form.format(*(number.text for number in numbers))}", False)
        )
        return derived.declare()

    def __repr__(self) -> str:
        return f"<traced number, now {self.value!r}>"

    __add__, __radd__ = _both(operator.add, "+")
    __sub__, __rsub__ = _both(operator.sub, "-")
    __mul__, __rmul__ = _both(operator.mul, "*")
    __truediv__, __rtruediv__ = _both(operator.truediv, "/")
    __floordiv__, __rfloordiv__ = _both(operator.floordiv, "//")
    __mod__, __rmod__ = _both(operator.mod, "%")
    __pow__, __rpow__ = _both(operator.pow, "**")
    __and__, __rand__ = _both(operator.and_, "&")
    __or__, __ror__ = _both(operator.or_, "|")
    __xor__, __rxor__ = _both(operator.xor, "^")
    __lshift__, __rlshift__ = _both(operator.lshift, "<<")
    __rshift__, __rrshift__ = _both(operator.rshift, ">>")
    __neg__ = _arithmetic(operator.neg, "-{}")
    __pos__ = _arithmetic(operator.pos, "+{}")
    __invert__ = _arithmetic(operator.invert, "~{}")
    __abs__ = _arithmetic(abs, "_abs({})")

    __lt__ = _comparison(operator.lt, "<")
    __le__ = _comparison(operator.le, "<=")
    __gt__ = _comparison(operator.gt, ">")
    __ge__ = _comparison(operator.ge, ">=")
    __eq__ = _comparison(operator.eq, "==")
    __ne__ = _comparison(operator.ne, "!=")

    __bool__ = _conversion(bool)
    __index__ = _conversion(operator.index)
    __int__ = _conversion(int)
    __float__ = _conversion(float)
    __complex__ = _conversion(complex)
    __round__ = _conversion(round)
    __floor__ = _conversion(math.floor)
    __ceil__ = _conversion(math.ceil)
    __trunc__ = _conversion(math.trunc)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        operands = [plain(x[()]) if isinstance(x, np.ndarray) and x.ndim == 0 else plain(x) for x in inputs]
        if (
            method != "__call__"
            or keywords
            or not all(isinstance(x, Number | int | float | complex) for x in operands)
        ):
            return NotImplemented
        return _UFUNCS[ufunc](*operands) if ufunc in _UFUNCS else self._derived(ufunc, operands).assumed()

    def __call__(self, *_: Any) -> Any:
        raise TypeError("a number cannot be called; for x.size(0), write x.shape[0]")

    def __hash__(self) -> int:
        return hash(self.assumed())

    def __str__(self) -> str:
        return str(self.assumed())

    def __format__(self, form: str) -> str:
        return format(self.assumed(), form)


def constant(trace: Trace, value: complex) -> Number:
    return Number(trace, literal(value), value, lambda _: value)
