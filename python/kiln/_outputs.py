"""Gives a traced function's results in the library of its caller."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from kiln import _dtypes, _native
from kiln._libraries import is_plain_torch, libraries_of
from kiln._tensor import Tensor, wrap

# Makes an output, given a call's values, its dtype and its shape.
Make = Callable[[Any, str, list[int]], Any]


@functools.cache
def torch_dtype(name: str) -> Any:
    others = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
    return getattr(sys.modules["torch"], (_dtypes.NUMPY | others)[name])


def maker(kind: type, place: Any) -> Make | None:
    """PyTorch allocates its own, since its graphs, its compiler and its record_stream need that.

    `place` finds an array of that kind among a call's values.
    """
    if not is_plain_torch(kind):
        return None
    return lambda values, dtype, shape: values[place].new_empty(shape, dtype=torch_dtype(dtype))


def adopted(output: Any, like: Any) -> Any:
    """An output that Kiln has allocated, as an array of the library of `like`."""
    if type(output) is not _native.Array:
        return output
    tensor = wrap(output)
    if like is None or isinstance(like, Tensor):
        return tensor
    libraries = libraries_of(type(like))
    if library := next((name for name in ("torch", "cupy") if name in libraries), None):
        return sys.modules[library].from_dlpack(tensor)
    if any(name.startswith("numba") for name in libraries):
        return sys.modules["numba.cuda"].as_cuda_array(tensor)
    return like.__array_namespace__().from_dlpack(tensor) if hasattr(like, "__array_namespace__") else tensor
