"""Attention in PyTorch: the reference, its fused backends, and FlexAttention."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

Formula = Callable[..., Any] | None


def _keeps(causal: bool, window: int | None, mask: Formula) -> Callable[..., Any]:
    def keeps(b: Any, h: Any, i: Any, j: Any) -> Any:
        kept = i >= j if causal or window else j >= 0
        kept = kept & (i - j < window) if window else kept
        return kept & mask(b, h, i, j) if mask else kept

    return keeps


def _in_use(cache: Any, b: int, lengths: Any, pages: Any) -> Any:
    if pages is None:
        return cache[b] if lengths is None else cache[b, :, : lengths[b]]
    used = pages[b, : -(-lengths[b] // cache.shape[2])]
    return cache[used].transpose(0, 1).flatten(1, 2)[:, : lengths[b]]


def reference(
    q: Any, k: Any, v: Any, *, causal: bool = False, window: int | None = None, score: Formula = None,
    mask: Formula = None, lengths: Any = None, pages: Any = None,
) -> Any:  # fmt: skip
    """A few heads at a time, so that their scores fit in memory."""
    output = q.new_empty(*q.shape[:3], v.shape[3])
    lengths = None if lengths is None else lengths.tolist()
    heads, queries = q.shape[1:3]
    for b in range(len(q)):
        keys, values = _in_use(k, b, lengths, pages), _in_use(v, b, lengths, pages)
        j = torch.arange(keys.shape[1], device=q.device)
        i = torch.arange(len(j) - queries, len(j), device=q.device)[:, None]
        for some in torch.arange(heads, device=q.device).split(max((1 << 25) // (queries * len(j) + 1), 1)):
            h, shared = some[:, None, None], some // (heads // len(keys))
            scores = q[b, some] @ keys[shared].mT * q.shape[3] ** -0.5
            scores = score(scores, b, h, i, j) if score else scores
            scores = scores.masked_fill(~_keeps(causal, window, mask)(b, h, i, j), -torch.inf)
            output[b, some] = scores.softmax(-1) @ values[shared]
    return output


def _fused(backend: Any) -> Callable[..., Any]:
    def attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    return attention


FUSED = {"cudnn": _fused(SDPBackend.CUDNN_ATTENTION), "flash": _fused(SDPBackend.FLASH_ATTENTION)}


def flex() -> Callable[..., Any]:
    """For one row. Its block mask is made at the first call, and is not timed."""
    compiled = torch.compile(flex_attention.flex_attention, dynamic=False)
    block_masks: list[Any] = []

    def attention(
        q: Any, k: Any, v: Any, *, causal: bool = False, window: int | None = None, score: Formula = None,
        mask: Formula = None,
    ) -> Any:  # fmt: skip
        if not block_masks:
            keeps = _keeps(causal, window, mask)
            block_masks.append(flex_attention.create_block_mask(keeps, None, None, q.shape[2], k.shape[2]))
        return compiled(q, k, v, score_mod=score, block_mask=block_masks[0], enable_gqa=True)

    return attention
