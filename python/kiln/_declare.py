"""Makes a function of the language out of its declaration in Python."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from kiln import _dtypes
from kiln._jit import at_once
from kiln._tracer import Word, call_function, tracer_of

Declaration = TypeVar("Declaration", bound=Callable[..., Any])

# These are views, as in NumPy, which the tracer's methods keep track of.
_VIEWS = {
    "reshape": "reshape",
    "permute": "permute",
    "swapaxes": "swapaxes",
    "broadcast_to": "broadcast_to",
    "bitcast": "view",
}


def _as_in_the_language(parameter: str, value: Any) -> Any:
    if parameter != "dtype":
        return value
    return Word(value if value == "f4e2m1" else _dtypes.name_of(value))


def _declared(declaration: Declaration, result_count: int) -> Declaration:
    name, signature = declaration.__name__, inspect.signature(declaration)
    parameters = list(signature.parameters)

    @functools.wraps(declaration)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs).arguments
        if name in _VIEWS:
            x, *others = bound.values()
            return getattr(tracer_of(x), _VIEWS[name])(*others)
        operands: list[Any] = []
        keywords = {}
        for place, (parameter, value) in enumerate(bound.items()):
            if value is None and signature.parameters[parameter].default is None:
                continue
            if len(operands) == place < len(args) and parameter == parameters[place]:
                operands.append(_as_in_the_language(parameter, value))
            else:
                keywords[parameter] = _as_in_the_language(parameter, value)
        return call_function(name, operands, keywords, result_count + bool(bound.get("return_lse")))

    call.__module__ = "kiln"
    return cast(Declaration, at_once(call))


def function(declaration: Declaration) -> Declaration:
    return _declared(declaration, 1)


def function_of_two_results(declaration: Declaration) -> Declaration:
    return _declared(declaration, 2)
