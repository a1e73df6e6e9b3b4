"""The application's own CUDA code, for its programs to call."""

import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from kiln import _native
from kiln._engine import engine
from kiln._error import Error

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


def define_function(
    name: str, source: Source, *, arity: int = 1, headers: Headers = (), takes_integers: bool = False
) -> None:
    """Lets later programs call `template <class T> __device__ T name(T x, ...)`, which fuses like Kiln's own.

    Without `takes_integers`, integers and bools reach it as f32. Halves and fp8 always do.
    """
    code = _native.UserCode.function(
        name, operator.index(arity), _file(source), _headers(headers), bool(takes_integers)
    )
    engine().define(code)


def define_kernel(
    name: str, arguments: str, source: Source, *, headers: Headers = (), parameters: Sequence[str] = ()
) -> None:
    """Lets later programs launch `extern "C" __global__ void name(...)`, as `name(..., grid=G, block=B)`.

    `arguments` is what it takes, such as "const T* x, T* y, i64 n". `parameters` names the types and
    constants that are declared before the source, and that a launch gives.
    """
    if isinstance(parameters, str):
        raise TypeError(f"parameters is a list of names, such as [{parameters!r}]")
    engine().define(_native.UserCode.kernel(name, arguments, _file(source), _headers(headers), parameters))
