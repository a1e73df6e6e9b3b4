"""Traces a Python function into a program, once for each kind of call."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

from kiln import _dtypes, _native, _outputs, _structure
from kiln._call import active_trace, borrow
from kiln._description import Options, Range, Spec, at_last_size, extents_of, native_options
from kiln._engine import engine
from kiln._error import Error
from kiln._escapes import Watch
from kiln._number import Number, plain
from kiln._programs import Operation, prepare_native
from kiln._structure import Structure, flatten, is_array, rebuild
from kiln._text import written_out
from kiln._trace import Compute, Guard, Names, Trace, line_of_user
from kiln._tracer import Tracer

Function = Callable[..., Any]

# These bound the memory of a function whose constants or guards change with every call.
_MOST_FAMILIES = 256
_MOST_GUARDED = 64
_TRACES_TO_WARN_AT = 16

# The results that a call returns without rebuilding them.
_ONE_OUTPUT = flatten(0, [])
_NOTHING = flatten(None, [])


class Program(NamedTuple):
    """A finished trace. The native call reads the first two fields."""

    text: str
    captured: dict[str, Any]
    guards: list[Guard]

    # The function's result, and for each of its leaves the number of an output, or how to work it out.
    result: Structure
    sources: list[int | Compute]

    def failed_guard(self, leaves: Sequence[Any]) -> Guard | None:
        return next((guard for guard in self.guards if not guard.holds(leaves)), None)

    def is_like(self, other: Program) -> bool:
        return self.text == other.text and [*map(id, self.captured.values())] == [
            *map(id, other.captured.values())
        ]

    def finish(self, outputs: list[Any], leaves: Sequence[Any], like: Any) -> Any:
        arrays = [_outputs.adopted(output, like) for output in outputs]
        return rebuild(self.result, (arrays[s] if isinstance(s, int) else s(leaves) for s in self.sources))


def _shape_of(leaf: Any) -> Sequence[int]:
    if isinstance(leaf, Spec):
        return extents_of(leaf)
    return tuple(leaf.shape) if hasattr(leaf, "shape") else borrow("array", leaf)[0].shape


def _number_of(leaf: Any) -> Any:
    return at_last_size(leaf) if isinstance(leaf, Range) else plain(leaf)


def _stand_in(trace: Trace, name: str, place: int, leaf: Any) -> Tracer | Number:
    if not isinstance(leaf, Spec) and not is_array(leaf):
        return Number(trace, name, _number_of(leaf), lambda leaves: _number_of(leaves[place])).declare()
    dtype = _dtypes.name_of(leaf.dtype) if isinstance(leaf, Spec) else borrow(name, leaf)[0].dtype
    return Tracer.argument(trace, name, dtype, list(_shape_of(leaf)), lambda leaves: _shape_of(leaves[place]))


def _source_of(
    value: Tracer | Number, trace: Trace, given: dict[str, Compute], outputs: list[str]
) -> int | Compute:
    if isinstance(value, Number):
        if value.is_inferred:
            trace.use_of_inferred_shape = line_of_user()
        return value.compute
    if value.text in given:
        return given[value.text]
    if value.text not in outputs:
        outputs.append(value.text)
    return outputs.index(value.text)


def _is_traced(value: Any) -> bool:
    return isinstance(value, Tracer | Number)


def _called(
    function: Function, structure: Structure, stand_ins: list[Any]
) -> tuple[Any, Structure, list[Any]]:
    """What it returns, and that taken apart. Any other use of its tracers would be lost, and is refused."""
    watch = Watch([getattr(function, "__self__", None), *_structure.constants_in(structure)])
    args, kwargs = rebuild(structure, iter(stand_ins))
    before = flatten((args, kwargs), [], _is_traced)
    returned = function(*args, **kwargs)
    left: list[Any] = []
    results: list[Any] = []
    result = flatten(returned, results, _is_traced)
    watch.check(_structure.constants_in(result))
    is_same = _structure.is_same(flatten((args, kwargs), left, _is_traced), before)
    if not is_same or any(now is not given for now, given in zip(left, stand_ins, strict=True)):
        raise Error(
            "argument",
            "the traced function changes a container among its arguments, of which it has only a copy. "
            'Write into a tensor, as in state["m"][...] = y, or return the new value.',
        )
    return returned, result, results


def _traced(
    function: Function, structure: Structure, trace: Trace, names: Sequence[str], leaves: Sequence[Any]
) -> Program:
    token = active_trace.set(trace)
    try:
        stand_ins = [_stand_in(trace, name, place, leaves[place]) for place, name in enumerate(names)]
        returned, result, results = _called(function, structure, stand_ins)
        given: dict[str, Compute] = {name: _getter(place) for place, name in enumerate(names)}
        given |= {name: _constant(value) for name, value in trace.captured.items()}
        outputs: list[str] = []
        sources = [_source_of(value, trace, given, outputs) for value in results]
    finally:
        active_trace.reset(token)
    trace.lines += [(f"{trace.names.new('y')} = {text}", False) for text in outputs]
    if line := trace.use_of_inferred_shape:
        tensors = [place for place, stand_in in enumerate(stand_ins) if isinstance(stand_in, Tracer)]
        trace.causes_of_shapes.insert(
            0, lambda leaves: [tuple(_shape_of(leaves[place])) for place in tensors]
        )
        trace.guards += [
            Guard(compute, compute(leaves), line) for compute in dict.fromkeys(trace.causes_of_shapes)
        ]
    is_one_output = sources == [0] and isinstance(returned, Tracer)
    result = _ONE_OUTPUT if is_one_output else _NOTHING if returned is None else result
    return Program(written_out(trace.lines) or "_nothing = 0", trace.captured, trace.guards, result, sources)


def _getter(place: int) -> Compute:
    return lambda leaves: leaves[place]


def _constant(value: Any) -> Compute:
    return lambda _: value


class _Family:
    """The calls whose arguments have one structure."""

    def __init__(
        self, function: Function, structure: Structure, leaves: Sequence[Any], is_batch_invariant: bool
    ) -> None:
        self._function = function
        self._is_batch_invariant = is_batch_invariant
        self.structure = structure
        self.names = _names_for(function, structure)
        self.like = next((place for place, leaf in enumerate(leaves) if is_array(leaf)), None)
        self.make = None if self.like is None else _outputs.maker(type(leaves[self.like]), self.like)

        # By the dtypes and ranks of the leaves. The native call finds those that have no guards.
        self.programs: dict[bytes, Program] = {}
        self._guarded: dict[bytes, deque[Program]] = {}

    def trace(self, leaves: Sequence[Any]) -> Program:
        return _traced(
            self._function, self.structure, Trace(self.names, self._is_batch_invariant), self.names, leaves
        )

    def find(self, kinds: bytes, leaves: Sequence[Any]) -> Program:
        for program in tuple(self._guarded.get(kinds, ())):
            if program.failed_guard(leaves) is None:
                return program
        program = self.trace(leaves)
        if program.guards:
            guarded = self._guarded.setdefault(kinds, deque(maxlen=_MOST_GUARDED))
            guarded.appendleft(program)
            if len(guarded) == _TRACES_TO_WARN_AT and (guard := guarded[1].failed_guard(leaves)):
                advice = (
                    "Python uses a number's value here, so each new one is traced, and may compile a kernel"
                )
                warnings.warn_explicit(advice, RuntimeWarning, *guard.line)
        else:
            self.programs[kinds] = program
        return program

    def like_in(self, program: Program, leaves: Sequence[Any]) -> Any:
        return leaves[self.like] if self.like is not None else next(iter(program.captured.values()), None)


def _names_for(function: Function, structure: Structure) -> tuple[str, ...]:
    positional, named = structure[3]
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*positional[3], **dict(zip(named[2], named[3], strict=True)))
    except TypeError as error:
        name = getattr(function, "__name__", "function")
        raise TypeError(f"{name}({', '.join(signature.parameters)}): {error}") from None
    paths: dict[int, str] = {}
    for name, given in bound.arguments.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            paths |= {id(part): key for key, part in given.items()}
        else:
            paths |= {
                id(part): name for part in (given if kind is inspect.Parameter.VAR_POSITIONAL else [given])
            }
    names = Names()
    parts = (*positional[3], *named[3])
    return tuple(names.new(path) for part in parts for path in _structure.paths_of(part, paths[id(part)]))


class _BoundMethods:
    __slots__ = ("instance", "traced")

    def __init__(self, instance: object) -> None:
        self.instance = instance
        self.traced: dict[Traced, Traced] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the object starts without traces."""
        return type(None), ()


class Traced:
    """A function that runs as one program. It comes from kiln.jit."""

    __module__ = "kiln"

    def __init__(self, function: Function, options: Options | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._given_options = options
        self._options = native_options(options)
        self._is_batch_invariant = options is not None and bool(options.batch_invariant)
        self._families: dict[Structure, _Family] = {}
        self._flat_families: dict[tuple[type, ...], _Family] = {}  # Of calls with leaves alone.

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """A method's traces hold its object's tensors, so the object holds the traces."""
        if instance is None or not hasattr(instance, "__dict__") or dataclasses.is_dataclass(instance):
            return self if instance is None else types.MethodType(self, instance)
        methods = vars(instance).get("_kiln_methods")
        if methods is None or methods.instance is not instance:
            methods = vars(instance)["_kiln_methods"] = _BoundMethods(instance)
        if self not in methods.traced:
            methods.traced[self] = Traced(types.MethodType(self._function, instance), self._given_options)
        return methods.traced[self]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (trace := active_trace.get()) is not None:
            if self._is_batch_invariant and not trace.is_batch_invariant:
                raise Error(
                    "argument",
                    "a batch-invariant function is called by a traced function that is not. It would join "
                    "that one's program and take its options, so give the outer function the option too.",
                )
            return self._function(*args, **kwargs)
        family = None if kwargs else self._flat_families.get(_native.types_of(args))
        if family is None:
            family, args = self._family_of(args, kwargs)
        program, outputs = engine().run_traced(
            family.names, args, family.programs, family.find, self._options, family.make
        )
        if program.result is _ONE_OUTPUT and type(outputs[0]) is not _native.Array:
            return outputs[0]
        return (
            None
            if program.result is _NOTHING
            else program.finish(outputs, args, family.like_in(program, args))
        )

    def _family_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Family, tuple[Any, ...]]:
        leaves: list[Any] = []
        structure = flatten((args, kwargs), leaves)
        try:
            family = self._families.get(structure)
        except TypeError as error:
            raise TypeError(
                f"an argument that is no array, number or container must be hashable: {error}"
            ) from None
        if family is None:
            if len(self._families) >= _MOST_FAMILIES:
                self._families, self._flat_families = {}, {}
            family = self._families[structure] = _Family(
                self._function, structure, leaves, self._is_batch_invariant
            )
            if not kwargs and all(map(_structure.is_argument, args)):
                self._flat_families[tuple(map(type, args))] = family
        return family, tuple(leaves)

    def program(self, /, *args: Any, **kwargs: Any) -> str:
        """The text that a call with these arguments would run. With Specs for tensors, it needs no GPU."""
        family, leaves = self._family_of(args, kwargs)
        return family.trace(leaves).text

    def prepare(self, /, *args: Any, **kwargs: Any) -> Function:
        """Compiles and loads for arguments like these, or for Specs and Ranges.

        What it returns takes the same arguments, and never compiles.
        """
        family, leaves = self._family_of(args, kwargs)
        program = family.trace(leaves)
        examples = dict(zip(family.names, leaves, strict=True)) | program.captured
        operation = Operation(prepare_native(program.text, examples, self._options), program.captured)
        wanted = _structure.without_leaf_types(family.structure)

        @functools.cache
        def check(called: _Family) -> _outputs.Make | None:
            if _structure.without_leaf_types(called.structure) != wanted:
                raise TypeError(
                    "a prepared function takes the same containers, constants and keywords as prepare did"
                )
            if called.like is None or called.make is None:
                return None
            make, name = called.make, family.names[called.like]
            return lambda given, dtype, shape: make({called.like: given[name]}, dtype, shape)

        def call(*args: Any, **kwargs: Any) -> Any:
            called, leaves = self._family_of(args, kwargs)
            make = check(called)
            # The outcome of a guard may differ, and yet lead to the same program.
            guard = program.failed_guard(leaves)
            own = program if guard is None else called.find(b"", leaves)
            if guard is not None and not own.is_like(program):
                raise Error(
                    "shape",
                    f"{guard.line[0]}, line {guard.line[1]}: Python uses a size's or a number's value here, "
                    "and for this call's the function is another program than was prepared",
                )
            given = dict(zip(family.names, leaves, strict=True))
            outputs = operation._run(given, make)
            return own.finish(outputs, leaves, called.like_in(program, leaves))

        return call


@overload
def jit(function: Function, /, *, options: Options | None = None) -> Traced: ...
@overload
def jit(*, options: Options | None = None) -> Callable[[Function], Traced]: ...
def jit(function: Function | None = None, /, *, options: Options | None = None) -> Any:
    """Makes a function of arrays and numbers run as one program, whose kernels are fused."""
    return functools.partial(Traced, options=options) if function is None else Traced(function, options)


def at_once(function: Function) -> Function:
    """It joins the trace that is active, and is else traced by itself."""
    traced = Traced(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        # A lambda may see other tensors and numbers in each call.
        has_lambda = any(
            callable(value) and not isinstance(value, type) for value in (*args, *kwargs.values())
        )
        return (Traced(function) if has_lambda else traced)(*args, **kwargs)

    return call
