"""Registers a traced function or a program as an operator of PyTorch's."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from kiln import _dtypes, _native, _outputs
from kiln._description import Options, Spec, native_example, native_options
from kiln._engine import engine
from kiln._error import Error
from kiln._jit import Traced
from kiln._programs import check_call
from kiln._structure import is_array
from kiln._trace import defined

Shapes = list[tuple[str, list[int]]]


class _Operator:
    """What PyTorch asks of either. Values come in the order of `names`, and are Specs where they describe."""

    def __init__(self, work: Traced | str, options: Options | None, examples: dict[str, Any]) -> None:
        self._work = work
        self._options = native_options(options)
        self.names = list(examples)
        if isinstance(work, str):
            check_call(work, examples)
        elif options is not None:
            raise TypeError("a traced function has its options from kiln.jit")

    def describe(self, values: Sequence[Any]) -> tuple[Shapes, set[str]]:
        """Its results, and the arguments that it writes."""
        named = dict(zip(self.names, values, strict=True))
        if isinstance(self._work, str):
            examples = {name: native_example(value) for name, value in named.items()}
            outputs, written, _ = _native.infer(self._work, examples, list(defined.values()))
            return [(dtype, shape) for _, dtype, shape in outputs], set(written)
        family, leaves = self._work._family_of((), named)
        program = family.trace(leaves)
        examples = dict(zip(family.names, map(native_example, leaves), strict=True))
        examples |= {name: native_example(_spec_of(value)) for name, value in program.captured.items()}
        outputs, written, _ = _native.infer(program.text, examples, list(defined.values()))
        result = program.finish([*range(len(outputs))], leaves, None)
        if program.captured.keys() & written or _listed(result) != [*range(len(outputs))]:
            raise Error(
                "argument",
                "an operator writes only to its arguments, and returns only new tensors, each once",
            )
        parameters = [name for name, value in named.items() if not isinstance(value, bool)]
        own_names = dict(zip(family.names, parameters, strict=True))
        return [(dtype, shape) for _, dtype, shape in outputs], {own_names[name] for name in written}

    def run(self, values: Sequence[Any], like: str) -> Any:
        named = dict(zip(self.names, values, strict=True))
        if not isinstance(self._work, str):
            return _listed(self._work(**named))
        outputs = engine().run(self._work, named, self._options, _outputs.maker(type(named[like]), like))
        return [_outputs.adopted(output, named[like]) for output in outputs]


def _listed(result: Any) -> list[Any]:
    return [] if result is None else list(result) if isinstance(result, tuple | list) else [result]


def _spec_of(value: Any, number_of: Callable[[Any], Any] = lambda number: number) -> Any:
    if not is_array(value):
        return number_of(value)
    return Spec(_dtypes.name_of(value.dtype), [number_of(extent) for extent in value.shape])


def _schema(examples: dict[str, Any], written: set[str], output_count: int) -> str:
    def declared(place: int, name: str) -> str:
        if isinstance(examples[name], Spec):
            return f"Tensor(a{place}!) {name}" if name in written else f"Tensor {name}"
        kind = {bool: "bool", int: "SymInt", float: "float"}.get(type(examples[name]))
        if kind is None:
            raise TypeError(f"'{name}': an operator takes only tensors, ints, floats and bools")
        return f"{kind} {name}"

    results = "Tensor" if output_count == 1 else f"({', '.join(['Tensor'] * output_count)})"
    return f"({', '.join(declared(*item) for item in enumerate(examples))}) -> {results}"


def _multiples_of(hint: int, extents_at: Callable[[int], list[int]]) -> list[int] | None:
    """Which extents are multiples of a symbol. None unless the others ignore it, at a few sizes."""
    trials = {}
    for size in {2, hint - 1, hint + 1, 2 * hint, hint << 16} - {hint}:
        with contextlib.suppress(Error):
            trials[size] = extents_at(size)
    extents = extents_at(hint)
    moved = [i for i, extent in enumerate(extents) if any(other[i] != extent for other in trials.values())]
    are_multiples = all(other[i] * hint == extents[i] * size for size, other in trials.items() for i in moved)
    return moved if trials and are_multiples and (hint > 0 or not moved) else None


def _symbolic_shapes(operator: _Operator, values: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    """Kiln's shapes are concrete, so this tries other values of each of torch.compile's symbols.

    A symbol on which the results depend in another way than as a factor is fixed. A new value of it then
    compiles PyTorch's graph again.
    """
    numbers = [number for value in values for number in (value.shape if is_array(value) else [value])]
    symbols = {str(number): number for number in numbers if hasattr(number, "node")}

    def shapes_with(changed: str = "", size: int = 0) -> Shapes:
        specs = [_spec_of(value, lambda n: size if str(n) == changed else _hint_of(n)) for value in values]
        return operator.describe(specs)[0]

    def extents_with(changed: str, size: int) -> list[int]:
        return [extent for _, shape in shapes_with(changed, size) for extent in shape]

    constants = extents_with("", 0)
    factors: list[Any] = [1] * len(constants)
    for name, symbol in symbols.items():
        hint = _hint_of(symbol)
        moved = _multiples_of(hint, functools.partial(extents_with, name))
        if moved is None or any(constants[i] % hint for i in moved):
            int(symbol)  # This fixes it.
            continue
        for i in moved:
            constants[i] //= hint
            factors[i] *= symbol
    extents = (factor * constant for factor, constant in zip(factors, constants, strict=True))
    return [(dtype, [next(extents) for _ in shape]) for dtype, shape in shapes_with()]


def torch_op(name: str, work: Traced | str, options: Options | None = None, /, **examples: Any) -> Any:
    """Defines the operator `name`, such as "app::rms_norm", which torch.compile and CUDA graphs can hold.

    The examples are tensors, Specs and numbers. They give its parameters, in order, and show what it
    writes and returns. Calls may have other dtypes and shapes.
    """
    import torch

    operator = _Operator(work, options, examples)
    described = {key: _spec_of(value) for key, value in examples.items()}
    like = next((key for key, value in described.items() if isinstance(value, Spec)), None)
    if like is None:
        raise TypeError("an operator needs a tensor among its examples, which tells it the GPU")
    shapes, written = operator.describe(list(described.values()))

    def returned(outputs: list[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def fake(*values: Any) -> Any:
        if not operator.describe([_spec_of(value, _hint_of) for value in values])[1] <= written:
            raise Error(
                "argument", f"{name} writes to an argument that it did not write to with its examples"
            )
        first = values[operator.names.index(like)]
        results = _symbolic_shapes(operator, values)
        return returned(
            [first.new_empty(shape, dtype=_outputs.torch_dtype(dtype)) for dtype, shape in results]
        )

    registered = torch.library.custom_op(
        name,
        lambda *values: returned(operator.run(values, like)),
        mutates_args=written,
        schema=_schema(described, written, len(shapes)),
    )
    registered.register_fake(fake)
    return registered


def _hint_of(number: Any) -> Any:
    return number.node.hint if hasattr(number, "node") else number
