"""The application's own CUDA code, for its programs to call."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kiln import _native
from kiln._engine import engine
from kiln._error import Error
from kiln._jit import at_once
from kiln._trace import defined
from kiln._tracer import call_function, launch_kernel

# A str is the text itself.
Source = str | os.PathLike[str]

# Paths, which are included by their last part; or what each name that is included stands for.
Headers = Mapping[str, Source] | Sequence[os.PathLike[str]]


def _file(source: Source, name: str = "") -> _native.SourceFile:
    if isinstance(source, str):
        if source.endswith((".cu", ".cuh", ".h")) and not any(c in source for c in "\n;{#"):
            raise Error("argument", f"a str is the text itself; for a file, pass pathlib.Path({source!r})")
        return _native.SourceFile(name, source.encode(errors="surrogatepass"))
    path = Path(source)
    try:
        return _native.SourceFile(name or path.name, path.read_bytes())
    except OSError as error:
        raise Error("io", f"cannot read {path}: {error.strerror}") from None


def _headers(headers: Headers) -> list[_native.SourceFile]:
    if isinstance(headers, Mapping):
        return [_file(source, name) for name, source in headers.items()]
    if isinstance(headers, str | os.PathLike) or not all(isinstance(h, os.PathLike) for h in headers):
        raise TypeError("headers is a list of pathlib.Path, or a dict from names to texts or paths")
    return [_file(path) for path in headers]


def _define(name: str, code: _native.UserCode) -> None:
    engine().define(code)
    defined[name] = code


def define_function(
    name: str, source: Source, *, arity: int = 1, headers: Headers = (), takes_integers: bool = False
) -> Callable[..., Any]:
    """Lets later programs call `template <class T> __device__ T name(T x, ...)`, which fuses like Kiln's own.

    Without `takes_integers`, integers and bools reach it as f32. Halves and fp8 always do. What it returns is
    called like kiln.exp, on tensors or in a traced function.
    """
    code = _native.UserCode.function(
        name, operator.index(arity), _file(source), _headers(headers), bool(takes_integers)
    )
    _define(name, code)
    return at_once(lambda *operands: call_function(name, operands, {}))


def define_kernel(
    name: str, arguments: str, source: Source, *, headers: Headers = (), parameters: Sequence[str] = ()
) -> Callable[..., None]:
    """Lets later programs launch `extern "C" __global__ void name(...)`, as `name(..., grid=G, block=B)`.

    `arguments` is what it takes, such as "const T* x, T* y, i64 n". `parameters` names the types and
    constants that are declared before the source, and that a launch gives. What it returns launches
    the kernel in the same way, on tensors or in a traced function.
    """
    if isinstance(parameters, str):
        raise TypeError(f"parameters is a list of names, such as [{parameters!r}]")
    _define(name, _native.UserCode.kernel(name, arguments, _file(source), _headers(headers), parameters))
    return at_once(lambda *operands, **keywords: launch_kernel(name, operands, keywords))
