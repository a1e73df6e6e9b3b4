"""Lends tensors to other libraries, by DLPack and by the CUDA Array Interface."""

import math
import sys
from typing import Any

import numpy as np
import numpy.typing as npt

from kiln import _dtypes, _native, _streams
from kiln._engine import engine

_JAX_ALIGNMENT = 16


def is_asked_by_jax() -> bool:
    """Whether JAX called the function that calls this. Neither protocol says who the consumer is."""
    consumer = sys._getframe(1).f_back
    return consumer is not None and str(consumer.f_globals.get("__name__")).startswith("jax.")


def suits_jax(array: _native.Array) -> bool:
    """JAX takes only aligned memory with no gaps, though in any order of the axes."""
    axes = sorted(axis for axis in zip(array.strides, array.shape, strict=True) if axis[1] > 1)
    is_dense = all(
        stride == math.prod(extent for _, extent in axes[:i]) for i, (stride, _) in enumerate(axes)
    )
    return is_dense and array.address % _JAX_ALIGNMENT == 0


def capsule(
    array: _native.Array, stream: int | None, max_version: tuple[int, int] | None, is_copy: bool
) -> Any:
    _refuse_negative_strides(array)
    if stream != _streams.NO_SYNCHRONIZATION:
        _hand_over(array, _streams.handle_of(stream or 0))
    return array.capsule(max_version is not None and max_version[0] >= 1, is_copy)


def host_capsule(copy: npt.NDArray[Any], max_version: tuple[int, int] | None) -> Any:
    try:
        # NumPy marks as copied only what it has copied itself.
        return copy.__dlpack__(max_version=max_version, copy=max_version is not None)
    except TypeError:  # Before version 2.1
        return copy.__dlpack__()


def interface(array: _native.Array) -> dict[str, Any]:
    _refuse_negative_strides(array)
    dtype = np.dtype(_dtypes.NUMPY[array.dtype])
    # The consumer does not say which stream it works on, and PyTorch does not wait for the one that is named.
    for stream in (_streams.DEFAULT, *_streams.all_current(array.device)):
        engine().hand_over(array, stream)
        engine().record_stream(array, stream)
    return {
        "version": 3,
        "shape": tuple(array.shape),
        "strides": tuple(stride * dtype.itemsize for stride in array.strides),
        "typestr": dtype.str,
        "data": (array.address if all(array.shape) else 0, array.is_read_only),
        "stream": array.home or _streams.LEGACY,
    }


def _refuse_negative_strides(array: _native.Array) -> None:
    # PyTorch aborts the process on one.
    if min(array.strides, default=0) < 0:
        raise BufferError("a view with a negative stride cannot be exported; export its copy()")


def _hand_over(array: _native.Array, handle: int) -> None:
    engine().hand_over(array, (handle, None))
    # Freeing can wait only for a stream that is sure to exist then. JAX lets go only once it is done.
    if handle <= _streams.PER_THREAD:
        engine().record_stream(array, _streams.DEFAULT)
        return
    for stream in _streams.all_current(array.device):
        if stream[0] == handle:
            engine().record_stream(array, stream)
