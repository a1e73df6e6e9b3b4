"""A row as each peer would run it. A program is Python, so each runs its text in its own vocabulary."""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import torch
import torch._dynamo.config
import torch._inductor.config

from bench.workloads import Row

# Takes the arguments by name, and returns what the program assigns.
Function = Callable[..., tuple[Any, ...]]

# Every row counts as a recompile of one function. Past the limit, torch.compile runs eagerly, unless it is
# told to make a full graph.
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1 << 20
# It picks among configurations by timing them, which must not be remembered from a busy card.
torch._inductor.config.autotune_local_cache = False
torch._inductor.config.compile_threads = 1


def _matmul(a: Any, b: Any, precision: str = "exact") -> Any:
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    product = a @ b
    torch.backends.cuda.matmul.allow_tf32 = False
    return product


@functools.cache
def _zeros(count: int) -> Any:
    return torch.zeros(count, dtype=torch.int64, device="cuda")


def _pack_segments(x: Any, lengths: Any, max_length: int) -> Any:
    if torch.compiler.is_compiling():
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    else:
        offsets = _zeros(len(lengths) + 1)
        torch.cumsum(lengths, 0, out=offsets[1:])
    return torch.ops.aten._jagged_to_padded_dense_forward(x, [offsets], [max_length], 0.0)


TORCH = {
    "sum": lambda x, axis=None, keepdims=False: x.sum(axis, keepdims),
    "mean": lambda x, axis=None, keepdims=False: x.mean(axis, keepdims),
    "max": lambda x, axis=(), keepdims=False: x.amax(axis, keepdims),
    "min": lambda x, axis=(), keepdims=False: x.amin(axis, keepdims),
    "permute": torch.permute,
    "reshape": torch.reshape,
    "broadcast_to": torch.broadcast_to,
    "matmul": _matmul,
    "pack_segments": _pack_segments,
    "contiguous": lambda x: x.contiguous(),
    **{name: getattr(torch, name) for name in ("exp", "log", "sqrt", "tanh", "maximum", "minimum")},
    **{name: getattr(torch.nn.functional, name) for name in ("relu", "gelu", "silu")},
}

CUPY = {
    "permute": cupy.transpose,
    "contiguous": lambda x: x.astype(x.dtype, order="C", copy=False),
    **{
        name: getattr(cupy, name)
        for name in ("reshape", "broadcast_to", "sum", "mean", "max", "min", "exp", "log", "sqrt", "tanh")
    },
}

# Where the text, run eagerly, would make a copy that a user of the library would avoid.
BY_HAND = {"w[:-1] = c * v[1:]": "library.multiply(c, v[1:], out=w[:-1])"}


def _function_of(row: Row, text: str, names: dict[str, Any]) -> Function:
    body = text.replace("\n", "; ")
    results = "".join(f"contiguous({name}), " for name in row.assigned)
    scope = dict(names)
    exec(f"def program({', '.join([*row.tensors, *row.scalars])}): {body}; return {results}", scope)
    function: Function = scope["program"]
    return function


def reference_of(row: Row) -> Function:
    """It raises NameError, when called, for a function that TORCH has yet to be given."""
    return _function_of(row, row.program, TORCH)


def peers_of(row: Row) -> dict[str, Function]:
    by_hand = BY_HAND.get(row.program, row.program)
    eager = _function_of(row, by_hand, TORCH | {"library": torch})
    if row.is_bare_product:
        return {"cublas": eager}
    peers = {"torch": eager, "compile": torch.compile(reference_of(row), dynamic=False, fullgraph=True)}
    if row.fill is None:  # CuPy has no segments.
        peers["cupy"] = _function_of(row, by_hand, CUPY | {"library": cupy})
    return peers


def arguments_for(peer: str, values: dict[str, Any]) -> dict[str, Any]:
    if peer != "cupy":
        return values
    return {
        name: cupy.from_dlpack(value) if torch.is_tensor(value) else value for name, value in values.items()
    }


def start_compiler() -> None:
    """Its first use in a process takes seconds."""
    torch.compile(lambda x: x + 1)(torch.zeros(1, device="cuda"))
