"""The statements that a function's tracers leave, and what the function has assumed on its way."""

from __future__ import annotations

import functools
import itertools
import keyword
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kiln import _native
from kiln._error import Error

# Works a number out from the leaves of a call's arguments.
Compute = Callable[[Sequence[Any]], Any]

# What kiln.define_function and kiln.define_kernel were given.
defined: dict[str, _native.UserCode] = {}

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_TEMPORARY = re.compile(r"\b_\d+\b")
_QUOTED_TEMPORARY = re.compile(r"'(_\d+)'")
_LONGEST_SPELLING = 40
_PLACE_IN_PROGRAM = re.compile(r"^line \d+, column \d+: ")


_PACKAGE = str(Path(__file__).parent)


def line_of_user() -> tuple[str, int]:
    """The innermost one on the stack that is not Kiln's."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class Guard(NamedTuple):
    """Later calls may use a trace only if `compute` gives what it did."""

    compute: Compute
    value: Any
    line: tuple[str, int]

    def holds(self, leaves: Sequence[Any]) -> bool:
        try:
            return bool(self.compute(leaves) == self.value)
        except (ArithmeticError, ValueError):  # Tracing again raises it at the user's line.
            return False


@functools.cache
def _words_of_the_language() -> frozenset[str]:
    return frozenset([*dict(_native.builtins()), *keyword.kwlist, "pi", "inf", "nan", "f4e2m1"])


def _is_dtype(word: str) -> bool:
    try:
        _native.dtype_named(word)
    except Error:
        return False
    return True


class Names:
    """Hands out names that hide nothing."""

    def __init__(self, taken: Sequence[str] = ()) -> None:
        self._next_number = dict.fromkeys(taken, 0)

    def new(self, wanted: str) -> str:
        stem = re.sub(r"\W", "_", wanted, flags=re.ASCII).lstrip("_0123456789") or "x"
        name = stem
        while (
            name in self._next_number
            or name in _words_of_the_language()
            or name in defined
            or _is_dtype(name)
        ):
            self._next_number[stem] = number = self._next_number.get(stem, 0) + 1
            name = f"{stem}_{number}"
        self._next_number[name] = 0
        return name


class Trace:
    def __init__(self, names: Sequence[str], is_batch_invariant: bool) -> None:
        self.is_batch_invariant = is_batch_invariant
        self.names = Names(names)
        self.arguments = set(names)
        self.captured: dict[str, Any] = {}
        self.lines: list[tuple[str, bool]] = []
        self.writes = 0

        # A Spec or a number for each variable, and for each integer how to work it out.
        self.examples: dict[str, Any] = {}
        self.computes: dict[str, Compute] = {}

        # The statements of values that are made of numbers alone, which promote as no Spec would.
        self.origins: dict[str, str] = {}

        # What errors call a temporary, whose name the user has never seen.
        self._spellings: dict[str, str] = {}

        self.guards: list[Guard] = []
        # These and the arguments' shapes decide all other shapes. They become guards if Python uses one.
        self.causes_of_shapes: list[Compute] = []
        self.use_of_inferred_shape: tuple[str, int] | None = None

        self.tracers_of_captured: dict[int, Any] = {}
        self._numbers = itertools.count(1)
        self._results = [self.names.new("result") for _ in range(2)]

    def temporary(self) -> str:
        return f"_{next(self._numbers)}"

    def _with_origins(self, statement: str) -> str:
        origins = [self.origins[word] for word in _WORD.findall(statement) if word in self.origins]
        lines = dict.fromkeys(line for origin in origins for line in origin.split("\n"))
        return "\n".join([*lines, statement])

    def check(self, statement: str) -> tuple[list[tuple[str, list[int]]], list[str]]:
        """Lowers one statement by itself, so that an error arises at the line of Python that made it.

        Returns its outputs' dtypes and shapes, and the variables that it writes.
        """
        program = self._with_origins(statement)
        used = set(_WORD.findall(program)) - self.origins.keys()
        examples = {name: self.examples[name] for name in used & self.examples.keys()}
        try:
            outputs, written, frozen = _native.infer(program, examples, list(defined.values()))
        except Error as error:
            message = _PLACE_IN_PROGRAM.sub("", str(error)).partition("\n")[0]
            message = _QUOTED_TEMPORARY.sub(
                lambda name: f"'{self._spellings.get(name[1], name[1])}'", message
            )
            raise Error(error.code, message) from None
        self.causes_of_shapes += [self.computes[name] for name in frozen]
        return [(dtype, shape) for _, dtype, shape in outputs], written

    def define(self, expression: str, count: int = 1) -> list[tuple[str, str, list[int]]]:
        """Gives each of its values a temporary, and returns their names, dtypes and shapes."""
        outputs, _ = self.check(f"{', '.join(self._results[:count])} = {expression}")
        names = [self.temporary() for _ in outputs]
        statement = f"{', '.join(names)} = {expression}"
        self.lines.append((statement, False))
        words = set(_WORD.findall(expression))
        has_tensor = any(
            isinstance(self.examples.get(word), _native.Spec) for word in words - self.origins.keys()
        )
        for name, (dtype, shape) in zip(names, outputs, strict=True):
            self._spellings[name] = self._spelt_out(expression)
            self.examples[name] = _native.Spec(dtype, shape, [], 16)
            if not shape and not has_tensor:
                self.origins[name] = self._with_origins(statement)
                self._forget_real_origin(name, dtype)
        return [(name, *output) for name, output in zip(names, outputs, strict=True)]

    def _spelt_out(self, expression: str) -> str:
        """With its temporaries' own expressions in their places, or with dots if that is long."""

        def operand(name: re.Match[str]) -> str:
            spelling = self._spellings.get(name[0], name[0])
            return f"({spelling})" if " " in spelling.partition("(")[0] else spelling

        whole = _TEMPORARY.sub(operand, expression)
        return whole if len(whole) <= _LONGEST_SPELLING else _TEMPORARY.sub("...", expression)

    def _forget_real_origin(self, name: str, dtype: str) -> None:
        """No shape depends on a real, so only how it promotes must be kept."""
        if dtype[0] not in "fb" or dtype == "bool":
            return
        [(promoted, _)], _ = self.check(f"{self._results[0]} = _zeros((), f16) * {name}")
        if promoted == "f16" != dtype:
            self.examples[name] = 1.0
        del self.origins[name]

    def write(self, statement: str) -> list[str]:
        """Adds a statement that writes in place, and returns the variables that it writes."""
        _, written = self.check(statement)
        self.lines.append((statement, True))
        self.writes += 1
        return written
