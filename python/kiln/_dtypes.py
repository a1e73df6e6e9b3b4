"""Kiln's dtypes and NumPy's."""

from typing import Any

import numpy as np
import numpy.typing as npt

from kiln._error import Error

NUMPY = {
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}

_NAMES = {long: short for short, long in NUMPY.items()} | {"bfloat16": "bf16"}


def name_of(dtype: Any) -> str:
    """From "f16", "float16", np.float16 or torch.float16. NumPy's codes count bytes, so "i8" is Kiln's."""
    if isinstance(dtype, type | np.dtype):
        dtype = np.dtype(dtype).name
    text = str(dtype).removeprefix("torch.")
    name = _NAMES.get(text, text)
    if name not in _NAMES.values():
        raise Error("dtype", f"unknown dtype '{dtype}'; the dtypes are {' '.join(_NAMES.values())}")
    return name


def widen_bf16(bits: npt.NDArray[np.uint16]) -> npt.NDArray[np.float32]:
    wide = bits.astype(np.uint32)
    wide <<= np.uint32(16)
    return wide.view(np.float32)
