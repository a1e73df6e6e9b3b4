"""Scans, sorting, scatters and random numbers, as users of PyTorch and of CuPy write them."""

from typing import Any

import cupy
import torch
from cupy.cuda import cub

import kiln


def _scatter_add(x: Any, index: Any, values: Any) -> Any:
    return x.index_add_(0, index, values)


def _sample(logits: Any, seed: int, top_k: int, top_p: float) -> Any:
    values, tokens = logits.topk(top_k)
    shares = values.softmax(-1)
    shares = shares.masked_fill(shares.cumsum(-1) - shares >= top_p, 0)
    # As torch.multinomial does, but without its check, which waits for the GPU.
    return tokens.gather(-1, (shares / torch.empty_like(shares).exponential_()).argmax(-1, keepdim=True))[
        :, 0
    ]


def _cub_cumsum(x: Any, axis: int) -> Any:
    """In place. CuPy's own cumsum would copy x first."""
    cub.device_scan(x, cub.CUPY_CUB_CUMSUM)
    return x


TORCH = {
    "cumsum": torch.cumsum,
    "sort": lambda x: x.sort(stable=True).values,
    "argsort": lambda x: x.argsort(stable=True),
    "topk": torch.topk,
    "scatter_add": _scatter_add,
    "bincount": lambda x, length: torch.histc(x, length, 0, length).long(),
    "normal": lambda seed, shape: torch.randn(shape, device="cuda"),
    "sample": _sample,
    "dropout": torch.nn.functional.dropout,
}

# Its argsort is a sort of pairs, which leaves the sorted keys behind too. So `sort` is not timed.
CUB = {"cumsum": _cub_cumsum, "sort": lambda x: x, "argsort": cupy.argsort}

AS_USERS_WRITE = {
    "y = sort(x); i = argsort(x)": "y, i = x.sort(stable=True)",
    "y = where(uniform(seed, x.shape) < 0.1, 0, x / 0.9)": "y = dropout(x, 0.1)",
}


def _topk(x: Any, k: int) -> tuple[Any, Any]:
    """PyTorch's own leaves the order of ties open."""
    values, indices = x.sort(stable=True, descending=True)
    return values[..., :k], indices[..., :k]


def _by_general_kernels(program: str) -> Any:
    """No peer draws the same numbers. The tests check their bits, and this that the fast kernels agree."""

    def call(**arguments: Any) -> Any:
        return torch.from_dlpack(kiln.eval(program, kiln.Options(candidate=99), **arguments))

    return call


REFERENCE = {
    "topk": _topk,
    "uniform": lambda seed, shape: _by_general_kernels(f"y = uniform(s, {tuple(shape)})")(s=seed).double(),
    "normal": lambda seed, shape: _by_general_kernels(f"y = normal(s, {shape})")(s=seed).double(),
    "sample": lambda x, seed, top_k, top_p: _by_general_kernels("y = sample(x, s, 0, 1, k, p)")(
        x=x.float(), s=seed, k=top_k, p=top_p
    ),
}
