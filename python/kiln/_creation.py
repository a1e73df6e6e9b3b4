"""New tensors: empty ones, views of other libraries' arrays, and copies of the host's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from kiln import _dtypes
from kiln._call import gather, run
from kiln._engine import engine
from kiln._error import Error
from kiln._indexing import integers
from kiln._libraries import is_on_device
from kiln._tensor import Tensor, wrap


def empty(shape: int | Sequence[int], dtype: Any = "f32", *, device: int | None = None) -> Tensor:
    """A contiguous tensor that holds anything at first. `device` defaults to the current GPU."""
    _, device, stream = gather({}, device)
    return wrap(engine().empty(_dtypes.name_of(dtype), integers(shape), device, stream))


def asarray(source: Any, dtype: Any = None, *, device: int | None = None) -> Tensor:
    """Views an array that is on a GPU, or copies there whatever NumPy takes. Another dtype makes a copy."""
    name = None if dtype is None else _dtypes.name_of(dtype)
    if is_on_device(source):
        tensor = wrap(gather({"source": source})[0]["source"])
        if device not in (None, tensor.device):
            raise Error("argument", f"'source' is on GPU {tensor.device}, and not on GPU {device}")
    else:
        host = np.asarray(source)
        # NumPy knows more integer dtypes, and refuses a Python integer that does not fit.
        if name in _dtypes.NUMPY and host.dtype.kind in "biuO":
            host = np.asarray(source, _dtypes.NUMPY[name])
        tensor = _upload(host, device)
    return tensor if name in (None, tensor.dtype) else wrap(run(f"y = _cast(x, {name})", {"x": tensor})[0])


def _upload(host: npt.NDArray[Any], device: int | None) -> Tensor:
    name = _dtypes.name_of(host.dtype)
    packed = np.ascontiguousarray(host, _dtypes.NUMPY.get(name)).reshape(-1)
    _, device, stream = gather({}, device)
    return wrap(engine().upload(name, host.shape, packed.view(np.uint8), device, stream))
