"""A row's inputs, and the check of its results."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from bench.workloads import PROGRAM_SWEEP, Row

DTYPES = {
    "bool": torch.bool, "i8": torch.int8, "u8": torch.uint8, "i16": torch.int16, "i32": torch.int32,
    "i64": torch.int64, "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32,
    "f64": torch.float64, "c64": torch.complex64, "c128": torch.complex128,
    "f8e4m3": torch.float8_e4m3fn, "f8e5m2": torch.float8_e5m2,
}  # fmt: skip


def _spread(count: int, rows: int, is_equal: bool) -> Any:
    """Uneven lengths come in pairs, as far above the mean as below."""
    mean, left_over = divmod(rows, count)
    spread = 0 if is_equal else mean
    steps = torch.randint(-spread, spread + 1, (count // 2,))
    lengths = mean + torch.cat([steps, -steps, steps.new_zeros(count % 2)])
    lengths[:left_over] += 1
    return lengths


def _lengths(row: Row) -> Any:
    """Of skewed ones, one has half the rows, and half are empty."""
    dtype, (count,) = row.tensors["lengths"]
    rows = row.segment_rows
    if row.fill == "skewed":
        others = _spread(max(count // 2 - 1, 1), rows // 2, is_equal=False)
        lengths = torch.cat(
            [others, torch.tensor([rows - rows // 2]), others.new_zeros(count - len(others) - 1)]
        )
    else:
        lengths = _spread(count, rows, is_equal=row.fill == "equal")
    return lengths[torch.randperm(count)].to("cuda", DTYPES[dtype])


def _indices(dtype: str, shape: Sequence[int], extent: int) -> Any:
    """In random order, and none twice until all have come once."""
    count = math.prod(shape)
    return (
        (torch.randperm(max(count, extent), device="cuda")[:count] % extent).to(DTYPES[dtype]).reshape(shape)
    )


def _pages(row: Row, lengths: Any) -> Any:
    """They come in random order."""
    dtype, (_, entries) = row.tensors["pages"]
    count, _, size, _ = row.tensors["k"][1]
    is_used = torch.arange(entries, device="cuda") * size < lengths[:, None]
    return _indices(dtype, [count], count)[(is_used.flatten().cumsum(0) - 1).view_as(is_used)]


def _random(dtype: Any, shape: Sequence[int]) -> Any:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype if dtype.itemsize > 1 else None, device="cuda").to(dtype)
    return torch.randint(0, 2 if dtype == torch.bool else 100, shape, dtype=dtype, device="cuda")


def copy_at(tensor: Any, offset: int) -> Any:
    """It starts `offset` elements past an aligned address."""
    return tensor.new_empty(offset + tensor.numel())[offset:].view(tensor.shape).copy_(tensor)


def inputs_of(row: Row) -> dict[str, Any]:
    tensors = {name: _random(DTYPES[dtype], shape) for name, (dtype, shape) in row.tensors.items()}
    tensors |= {name: _indices(*row.tensors[name], extent) for name, (_, extent) in row.lookups.items()}
    tensors |= {name: copy_at(tensors[name], offset) for name, offset in row.offsets.items()}
    if row.is_packed and "q" in tensors:
        tensors["q"].random_(0, 256)
    if "dequantize_mx" in row.program:
        tensors["s"].random_(120, 128)
    if row.fill:
        tensors["lengths"] = _lengths(row)
    if row.fill and "pages" in tensors:
        tensors["pages"] = _pages(row, tensors["lengths"])
    return tensors | row.scalars


def poisoned(dtype: str, shape: Sequence[int]) -> Any:
    """All bits set, which is a NaN."""
    size = DTYPES[dtype].itemsize
    ones = torch.full((math.prod(shape) * size,), 255, dtype=torch.uint8, device="cuda")
    return ones.view(DTYPES[dtype]).reshape(shape)


def widened(value: Any) -> Any:
    """A copy in double precision, of a tensor of floats."""
    if not torch.is_tensor(value):
        return value
    wide = torch.complex128 if value.is_complex() else torch.float64 if value.is_floating_point() else None
    return value.to(wide or value.dtype, copy=True)


def relative_error(result: Any, reference: Any) -> float:
    """In the Euclidean norm."""
    return float((widened(result) - reference).norm() / reference.norm())


def _error_of_mx(results: Sequence[Any], references: Sequence[Any]) -> float:
    """A block whose peak lies at the border of two scales may take either, which few do."""
    (values, scales), (precise, precise_scales) = results, references
    shifts = scales.double() - precise_scales.double()
    if shifts.abs().max() > 1 or shifts.abs().mean() > 0.01:
        return math.inf
    axis = next(axis for axis, extent in enumerate(scales.shape) if extent != values.shape[axis])
    errors = (widened(values) * shifts.exp2().repeat_interleave(32, axis) - precise).abs()
    limits = torch.finfo(values.dtype)
    return float((errors / (limits.eps * (precise.abs() + 2 * limits.tiny))).nan_to_num(math.inf).max())


def error_of(row: Row, results: Sequence[Any], references: Sequence[Any]) -> float:
    """The worst element's error, as a multiple of what rounding explains."""
    if "= quantize_mx" in row.program:
        return _error_of_mx(results, references)
    worst = 0.0
    for result, reference in zip(results, references, strict=True):
        if result.shape != reference.shape or not (result.is_contiguous() or row.is_attention):
            return math.inf
        if row.program.startswith("y = argmax(") and "@" in row.program:
            # Rounding decides between two products that are nearly equal.
            worst = max(worst, float((result != reference).double().mean()) / 0.003)
            continue
        if not (result.is_floating_point() or result.is_complex()):
            worst = max(worst, 0.0 if torch.equal(result, reference) else math.inf)
            continue
        # An ulp of the result, or else the error of thousands of additions in f32, or of operands in tf32.
        tolerance = max(torch.finfo(result.dtype).eps, 4e-3 if "tf32" in row.program else 5e-5)
        # The reference of dequantize does not round the weights.
        tolerance *= 2 if row.is_packed else 1
        typical = float(reference.abs().square().mean().sqrt())
        # A drawn program may cancel to rounding errors, as the mean of a row less its mean does.
        floor = (
            1 / tolerance
            if row.family == PROGRAM_SWEEP and typical < 1e-5
            else torch.finfo(result.dtype).tiny
        )
        scale = reference.abs() + typical + floor
        if row.is_attention:
            # Its weights are rounded too, and a query with few keys has a far larger output than is typical.
            scale += 2 * reference.square().mean(-1, keepdim=True).sqrt()
        errors = ((widened(result) - reference).abs() / scale).nan_to_num(math.inf, math.inf)
        if row.family == PROGRAM_SWEEP:
            # A drawn program may overflow its dtype, and is then right to give infinity.
            is_beyond = reference.abs() * (1 + tolerance) > torch.finfo(result.dtype).max
            errors[is_beyond & (result == reference.sign() * math.inf)] = 0
        worst = max(worst, errors.max().item() / tolerance)
    return worst
