"""New tensors: empty ones, views of other libraries' arrays, and copies of the host's."""

import contextvars
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import numpy.typing as npt

from kiln import _dtypes
from kiln._call import active_trace, borrow, place, run
from kiln._engine import engine
from kiln._error import Error
from kiln._indexing import integers
from kiln._libraries import is_on_device
from kiln._number import Number
from kiln._tensor import Tensor, upload, wrap
from kiln._tracer import Tracer, Word, call_function, tracer_of


def empty(shape: int | Sequence[int], dtype: Any = "f32", *, device: int | None = None) -> Tensor:
    """A contiguous tensor that holds anything at first. `device` defaults to the current GPU."""
    if active_trace.get() is not None:
        return cast(Tensor, call_function("zeros", [shape, Word(_dtypes.name_of(dtype))], {}))
    where = place(device)
    return wrap(engine().empty(_dtypes.name_of(dtype), integers(shape), *where))


def pinned(shape: int | Sequence[int], dtype: Any = "f32") -> npt.NDArray[Any]:
    """A NumPy array that Tensor.copy_from can read while the host goes on. It holds anything at first."""
    name, extents = _dtypes.name_of(dtype), integers(shape)
    if name in _dtypes.BITS:
        raise Error(
            "dtype", f"NumPy has no {name}; pin {_dtypes.BITS[name]}, and copy to a view of the tensor"
        )
    element = np.dtype(_dtypes.NUMPY[name])
    byte_count = np.broadcast_to(np.empty((), element), extents).nbytes
    return engine().allocate_pinned(byte_count, place(None)[0]).view(element).reshape(extents)


def asarray(source: Any, dtype: Any = None, *, device: int | None = None) -> Tensor:
    """Views an array that is on a GPU, or copies there whatever NumPy takes. Another dtype makes a copy."""
    if active_trace.get() is None:
        return _as_tensor(source, dtype, device)
    if isinstance(source, Tracer | Number) or is_on_device(source):
        tracer = tracer_of(source)
    else:
        # The host's data is uploaded now, and each call starts from it anew.
        tracer = tracer_of(contextvars.copy_context().run(_outside_trace, source, dtype, device)).copy()
    return cast(
        Tensor, tracer if dtype is None or _dtypes.name_of(dtype) == tracer.dtype else tracer.astype(dtype)
    )


def _outside_trace(source: Any, dtype: Any, device: int | None) -> Tensor:
    active_trace.set(None)
    return _as_tensor(source, dtype, device)


def _as_tensor(source: Any, dtype: Any, device: int | None) -> Tensor:
    name = None if dtype is None else _dtypes.name_of(dtype)
    if is_on_device(source):
        tensor = wrap(borrow("source", source)[0])
        if device not in (None, tensor.device):
            raise Error("argument", f"'source' is on GPU {tensor.device}, and not on GPU {device}")
    else:
        host = np.asarray(source)
        # NumPy knows more integer dtypes, and refuses a Python integer that does not fit.
        if name in _dtypes.NUMPY and host.dtype.kind in "biuO":
            host = np.asarray(source, _dtypes.NUMPY[name])
        tensor = empty(host.shape, host.dtype, device=device)
        upload(tensor._array, host, waits=True)
    return tensor if name in (None, tensor.dtype) else wrap(run(f"y = _cast(x, {name})", {"x": tensor})[0])
