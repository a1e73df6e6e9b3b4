"""A row as each peer would run it. A program is Python, so each runs its text in its own vocabulary."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

import cupy
import torch
import torch._dynamo.config
import torch._inductor.config
from torch._inductor.compile_fx import compile_fx
from torch.nn import functional

from bench import array_peers, attention_peers, quantised_peers, segment_peers
from bench.workloads import Row

# Takes the arguments by name, and returns what the program assigns.
Function = Callable[..., tuple[Any, ...]]

# Every row counts as a recompile of one function. Past the limit, torch.compile runs eagerly, unless it is
# told to make a full graph.
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1 << 20
# It picks among configurations by timing them, anew in each run.
torch._inductor.config.autotune_local_cache = False
torch._inductor.config.compile_threads = 1


def _matmul(a: Any, b: Any, precision: str = "exact", dtype: Any = None) -> Any:
    if dtype == torch.int32:
        return torch._int_mm(a, b)
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    product = a @ b
    torch.backends.cuda.matmul.allow_tf32 = False
    return product


@functools.cache
def _on_device(number: float) -> Any:
    return torch.tensor(number, device="cuda")


def _scaled_product(a: Any, b: Any, scale: float, out: Any) -> None:
    torch._scaled_mm(a, b, _on_device(scale), _on_device(1.0), out_dtype=out.dtype, out=out)


def _cast(x: Any, dtype: Any) -> Any:
    """Double precision stays unrounded, to serve as the reference."""
    return x if x.dtype == torch.float64 else x.to(dtype)


def _halves(x: Any) -> tuple[Any, Any]:
    return x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]


def _gated(activation: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: activation(_halves(x)[0]) * _halves(x)[1]


def _gelu_tanh_grad(x: Any) -> Any:
    return torch.ops.aten.gelu_backward(torch.ones_like(x), x, approximate="tanh")


def _quantize_mx(x: Any, dtype: Any, axis: int) -> tuple[Any, Any]:
    """Double precision stays unrounded, to serve as the reference."""
    is_reference = x.dtype == torch.float64
    blocks = (x if is_reference else x.float()).unflatten(axis, (-1, 32))
    peaks = blocks.abs().amax(axis + 1, keepdim=True)
    exponents = (peaks / torch.finfo(dtype).max).log2().ceil().clamp(min=-127)
    values = (blocks * (-exponents).exp2()).reshape(x.shape)
    return values if is_reference else values.to(dtype), (exponents + 127).to(torch.uint8).squeeze(axis + 1)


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
    "logsumexp": lambda x, axis, keepdims=False: x.logsumexp(axis, keepdims),
    "arange": lambda count: torch.arange(count, device="cuda"),
    "cast": _cast,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "i32": torch.int32,
    "where": torch.where,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "gelu_tanh_grad": _gelu_tanh_grad,
    "gelu_tanh_backward": lambda dy, x: torch.ops.aten.gelu_backward(dy, x, approximate="tanh"),
    "quantize_mx": _quantize_mx,
    "f8e4m3": torch.float8_e4m3fn,
    "swiglu": _gated(functional.silu),
    "rms_norm": lambda x, weight=None, eps=None: functional.rms_norm(x, x.shape[-1:], weight, eps),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[-1:], weight, bias),
    "scaled_product": _scaled_product,
    "permute": torch.permute,
    "reshape": torch.reshape,
    "broadcast_to": torch.broadcast_to,
    "matmul": _matmul,
    "attention": attention_peers.reference,
    **segment_peers.OF_ANY_LENGTHS,
    **array_peers.TORCH,
    **quantised_peers.TORCH,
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
    "_g = dy * gelu_tanh_grad(x); dx = _g; db = segment_sum(_g, lengths)": (
        "dx = gelu_tanh_backward(dy, x); db = segment_sum(dx, lengths)"
    ),
}


# Where users of PyTorch would write other text, compiled or not.
_CROSS_ENTROPY = "y = logsumexp(x, -1) - sum(where(arange(x.shape[1]) == t[:, None], x, 0), -1)"
AS_USERS_WRITE = {
    _CROSS_ENTROPY: "y = logsumexp(x, -1) - x.gather(1, t[:, None])[:, 0]",
    "y = x @ w.T": "y = x @ cast(w.T, x.dtype)",
    **array_peers.AS_USERS_WRITE,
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
    if row.is_packed:
        return _function_of(row, row.program, TORCH | {"cast": lambda x, dtype: x.to(dtype).double()})
    return _function_of(row, row.program, TORCH | array_peers.REFERENCE)


_only_compiling = threading.Event()


def _inductor(graph: Any, examples: list[Any]) -> Any:
    """The default backend of torch.compile, but for `compile_only`."""
    compiled = compile_fx(graph, examples)

    def run(*arguments: Any) -> Any:
        if _only_compiling.is_set():
            raise InterruptedError
        return compiled(*arguments)

    return run


def compile_only(function: Function, inputs: dict[str, Any]) -> None:
    """It runs nothing on the GPU. An error comes again at the function's next call."""
    _only_compiling.set()
    with contextlib.suppress(Exception):
        function(**inputs)
    _only_compiling.clear()


def _attention_peers(row: Row) -> dict[str, Function]:
    """PyTorch has no kernel that reads lengths or pages from the device."""
    if "lengths" in row.tensors:
        return {}
    kernels = {"flex": attention_peers.flex()} if row.family == "attention-formula" else attention_peers.FUSED
    names = TORCH | {"contiguous": lambda x: x}
    return {peer: _function_of(row, row.program, names | {"attention": one}) for peer, one in kernels.items()}


def _packed_peers(row: Row) -> dict[str, Function]:
    """cuBLAS gets weights that were decoded beforehand, by the row's own text."""
    weights, product = quantised_peers.split_program(row.program)
    decode = _function_of(
        dataclasses.replace(row, program=weights), weights, TORCH | {"contiguous": lambda x: x}
    )
    with_weights = dataclasses.replace(row, scalars={"weights": 0})
    multiply = _function_of(with_weights, product, TORCH | segment_peers.OF_EQUAL_LENGTHS)
    ready = quantised_peers.once_for_each_set(lambda **inputs: decode(**inputs)[0])
    peers: dict[str, Function] = {"cublas": lambda **inputs: multiply(**inputs, weights=ready(**inputs))}
    if "dequantize(q, s)" in row.program:
        peers["int4"] = quantised_peers.int4_product()
    return peers


def peers_of(row: Row) -> dict[str, Function]:
    if row.is_packed:
        return _packed_peers(row)
    if row.family == "gemm-scaled":
        return {"cublas": quantised_peers.scaled_product()}
    if row.is_attention:
        return _attention_peers(row)
    text = AS_USERS_WRITE.get(row.program, row.program)
    by_hand = BY_HAND.get(text, text)
    if row.family == "gemm-grouped":
        batched = {"cublas": _function_of(row, by_hand, TORCH | segment_peers.OF_EQUAL_LENGTHS)}
        return {"torch": reference_of(row)} | (batched if row.fill == "equal" else {})
    names = TORCH | (segment_peers.OF_EQUAL_LENGTHS if row.fill == "equal" else {})
    eager = _function_of(row, by_hand, names | {"library": torch})
    if row.is_bare_product:
        return {"cublas": eager}
    # CUB comes last, since it scans its argument in place.
    if row.family in ("scan", "sort") and len(row.tensors["x"][1]) == 1:
        return {"torch": eager, "cub": _function_of(row, row.program, CUPY | array_peers.CUB)}
    if not row.has_compiled_peer:
        return {"torch": eager}
    compiled = torch.compile(_function_of(row, text, names), backend=_inductor, dynamic=False, fullgraph=True)
    peers = {"torch": eager, "compile": compiled}
    # CuPy has neither segments nor fp8, and fuses no program.
    if row.fill is None and row.family not in ("grouped", "random") and "program" not in row.family:
        peers["cupy"] = _function_of(row, by_hand, CUPY | {"library": cupy})
    return peers


def arguments_for(peer: str, values: dict[str, Any]) -> dict[str, Any]:
    if peer not in ("cupy", "cub"):
        return values
    return {
        name: cupy.from_dlpack(value) if torch.is_tensor(value) else value for name, value in values.items()
    }
