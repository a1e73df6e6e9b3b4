"""Kiln's dtypes and NumPy's."""

from typing import Any

import numpy as np
import numpy.typing as npt

from kiln import _native

NUMPY = {
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}

# NumPy lacks these, so they travel as their bits.
BITS = {"bf16": "uint16", "f8e4m3": "uint8", "f8e5m2": "uint8"}


def name_of(dtype: Any) -> str:
    """From "f16", "float16", np.float16 or torch.float16. NumPy's codes count bytes, so "i8" is Kiln's."""
    if isinstance(dtype, type | np.dtype):
        dtype = np.dtype(dtype).name
    return _native.dtype_named(str(dtype))


def name_to_view_as(dtype: Any) -> str:
    """In PyTorch, `view` also takes a shape."""
    if isinstance(dtype, tuple | list) or (hasattr(dtype, "__index__") and not isinstance(dtype, type)):
        raise TypeError("view takes a dtype; for another shape, use reshape")
    return name_of(dtype)


def widen(bits: npt.NDArray[Any], dtype: str) -> npt.NDArray[np.float32]:
    """From the bits of a dtype in BITS. It works in place, since a ufunc would turn rank 0 into a scalar."""
    if dtype == "bf16":
        wide = bits.astype(np.uint32)
        wide <<= np.uint32(16)
        return wide.view(np.float32)
    half = bits.astype(np.uint16)
    half <<= np.uint16(8)
    if dtype == "f8e5m2":
        return half.view(np.float16).astype(np.float32)
    # One place lower in a float16, the exponent and fraction read as 2^-8 of the value.
    half[...] = (half & 0x8000) | ((half & 0x7FFF) >> 1)
    values = half.view(np.float16).astype(np.float32)
    values *= 256
    values[(bits & 0x7F) == 0x7F] = np.nan
    return values
