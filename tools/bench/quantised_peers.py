"""The functions of quantised weights in PyTorch, and its kernels for them."""

import ast
from collections.abc import Callable
from typing import Any

import torch

GROUP = 128  # Of the rows that PyTorch has a kernel for.
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def _unpack_bits(q: Any, bits: int) -> Any:
    return torch.stack([q >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], -1).flatten(-2).int()


def _dequantize(q: Any, scales: Any) -> Any:
    codes = _unpack_bits(q, 4).unflatten(-1, (scales.shape[-1], -1))
    return ((codes.to(scales.dtype) - 8) * scales[..., None]).flatten(-2)


def _dequantize_mx(q: Any, scales: Any) -> Any:
    values = torch.tensor([*E2M1, *(-size for size in E2M1)], device=q.device)[_unpack_bits(q, 4)]
    return (values.unflatten(-1, (-1, 32)) * (scales[..., None] - 127.0).exp2()).flatten(-2)


def _times_blocks(x: Any, scales: Any) -> Any:
    for axis in (0, 1):
        scales = scales.repeat_interleave(x.shape[axis] // scales.shape[axis], axis)
    return x * scales


TORCH = {
    "unpack_bits": _unpack_bits,
    "repeat": torch.repeat_interleave,
    "dequantize": _dequantize,
    "dequantize_mx": _dequantize_mx,
    "scaled_matmul": lambda a, b, a_scales, b_scales: _times_blocks(a, a_scales) @ _times_blocks(b, b_scales),
}


def split_program(program: str) -> tuple[str, str]:
    """The text that assigns the product's second operand to `weights`, and the text that then uses them."""
    *before, last = ast.parse(program).body
    for node in ast.walk(last):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            operand, node.right = node.right, ast.Name("weights")
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "segment_matmul":
            operand, node.args[1] = node.args[1], ast.Name("weights")
    return "; ".join([*map(ast.unparse, before), f"weights = {ast.unparse(operand)}"]), ast.unparse(last)


def once_for_each_set(prepare: Callable[..., Any]) -> Callable[..., Any]:
    """For work that is done when a model loads. Arguments are known by their first, which stays alive."""
    prepared: dict[int, Any] = {}

    def find(**inputs: Any) -> Any:
        first = next(iter(inputs.values()))
        if id(first) not in prepared:
            prepared[id(first)] = first, prepare(**inputs)
        return prepared[id(first)][1]

    return find


def int4_product() -> Callable[..., tuple[Any, ...]]:
    """PyTorch's kernel for 4-bit weights, which takes the first of two codes in the high half of a byte."""

    def repack(x: Any, q: Any, s: Any) -> tuple[Any, Any]:
        scales_and_offsets = torch.stack([s.T, torch.zeros_like(s.T)], -1).to(x.dtype).contiguous()
        return torch._convert_weight_to_int4pack(q << 4 | q >> 4, 8), scales_and_offsets

    ready = once_for_each_set(repack)

    def multiply(x: Any, q: Any, s: Any) -> tuple[Any, ...]:
        packed, scales = ready(x=x, q=q, s=s)
        return (torch._weight_int4pack_mm(x, packed, GROUP, scales),)

    return multiply


def scaled_product() -> Callable[..., tuple[Any, ...]]:
    """cuBLAS wants the scales of `a` to lie along M."""
    ready = once_for_each_set(lambda s: s.T.contiguous().T)

    def multiply(a: Any, w: Any, s: Any, t: Any, c: Any) -> tuple[Any, ...]:
        return (torch._scaled_mm(a, w.T, ready(s=s), t.T, out_dtype=c.dtype, out=c),)

    return multiply
