"""The methods that tensors and tracers share. Each is the function of its name."""

from collections.abc import Callable
from typing import Any

import kiln


def _method(name: str) -> Callable[..., Any]:
    # The functions are made from tensors and tracers, and so are looked up late.
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(kiln, name)(self, *args, **kwargs)

    call.__doc__ = f"As kiln.{name}."
    return call


class Methods:
    __slots__ = ()

    sum = _method("sum")
    prod = _method("prod")
    mean = _method("mean")
    max = _method("max")
    min = _method("min")
    argmax = _method("argmax")
    argmin = _method("argmin")
    any = _method("any")
    all = _method("all")
    var = _method("var")
    std = _method("std")
    logsumexp = _method("logsumexp")
    cumsum = _method("cumsum")
    cumprod = _method("cumprod")
    softmax = _method("softmax")
    log_softmax = _method("log_softmax")
    argsort = _method("argsort")
    topk = _method("topk")
    clip = _method("clip")
    repeat = _method("repeat")
    abs = _method("abs")
    sqrt = _method("sqrt")
    rsqrt = _method("rsqrt")
    exp = _method("exp")
    log = _method("log")
    tanh = _method("tanh")
    sigmoid = _method("sigmoid")
    astype = _method("cast")
