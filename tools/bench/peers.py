"""A row as each peer would run it. A program is Python, so each runs its text in its own vocabulary."""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import torch
import torch._dynamo.config
import torch._inductor.config
from torch.nn import functional

from bench.workloads import SWEEP, Row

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
        offsets = functional.pad(lengths.cumsum(0), (1, 0))
    else:
        offsets = _zeros(len(lengths) + 1)
        torch.cumsum(lengths, 0, out=offsets[1:])
    return torch.ops.aten._jagged_to_padded_dense_forward(x, [offsets], [max_length], 0.0)


@functools.cache
def _on_device(number: float) -> Any:
    return torch.tensor(number, device="cuda")


def _scaled_product(a: Any, b: Any, scale: float, out: Any) -> None:
    torch._scaled_mm(a, b, _on_device(scale), _on_device(1.0), out_dtype=out.dtype, out=out)


def _halves(x: Any) -> tuple[Any, Any]:
    return x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]


def _gated(activation: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: activation(_halves(x)[0]) * _halves(x)[1]


def _cupy_softmax(x: Any, axis: int) -> Any:
    powers = cupy.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _cupy_layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / cupy.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + bias


TORCH = {
    "sum": lambda x, axis=None, keepdims=False: x.sum(axis, keepdims),
    "mean": lambda x, axis=None, keepdims=False: x.mean(axis, keepdims),
    "max": lambda x, axis=(), keepdims=False: x.amax(axis, keepdims),
    "min": lambda x, axis=(), keepdims=False: x.amin(axis, keepdims),
    "var": lambda x, axis=None, keepdims=False: x.var(axis, correction=0, keepdim=keepdims),
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "swiglu": _gated(functional.silu),
    "rms_norm": lambda x, weight=None, eps=None: functional.rms_norm(x, x.shape[-1:], weight, eps),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[-1:], weight, bias),
    "scaled_product": _scaled_product,
    "permute": torch.permute,
    "reshape": torch.reshape,
    "broadcast_to": torch.broadcast_to,
    "matmul": _matmul,
    "pack_segments": _pack_segments,
    "contiguous": lambda x: x.contiguous(),
    **{
        name: getattr(torch, name)
        for name in ("exp", "log", "sqrt", "tanh", "maximum", "minimum", "rsqrt", "argmax", "softmax")
    },
    **{name: getattr(functional, name) for name in ("relu", "gelu", "silu")},
}

CUPY = {
    "rsqrt": lambda x: 1 / cupy.sqrt(x),
    "gelu_tanh": lambda x: x / (1 + cupy.exp(-1.59576912 * x * (1 + 0.044715 * x * x))),
    "swiglu": _gated(lambda x: x / (1 + cupy.exp(-x))),
    "softmax": _cupy_softmax,
    "layer_norm": _cupy_layer_norm,
    "argmax": cupy.argmax,
    "permute": cupy.transpose,
    "contiguous": lambda x: x.astype(x.dtype, order="C", copy=False),
    **{
        name: getattr(cupy, name)
        for name in ("reshape", "broadcast_to", "sum", "mean", "max", "min", "exp", "log", "sqrt", "tanh")
    },
}

# Where the text, run eagerly, would be refused, or make a copy that a user of the library would avoid.
BY_HAND = {
    "w[:-1] = c * v[1:]": "library.multiply(c, v[1:], out=w[:-1])",
    "c[:] = (a @ b.T) * s": "scaled_product(a, b.T, s, c)",
}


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
    if row.family == SWEEP:
        return {"torch": eager}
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
