"""Which stream is the caller's current one."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

# A CUstream, and the object that keeps it alive.
OwnedHandle = tuple[int, object]

DEFAULT: OwnedHandle = (0, None)
NO_SYNCHRONIZATION = -1  # In DLPack, in place of a stream.
LEGACY = 1  # CU_STREAM_LEGACY, which is how DLPack and the CUDA Array Interface name the default stream.
PER_THREAD = 2  # CU_STREAM_PER_THREAD. The handles below it name the legacy default stream.

chosen: ContextVar[OwnedHandle | None] = ContextVar("kiln_stream", default=None)


@contextlib.contextmanager
def use_stream(stream: Any) -> Iterator[None]:
    """Runs the calls in a `with` block on this stream, whatever PyTorch's or CuPy's current one is.

    It is an object with `__cuda_stream__`, a stream of PyTorch or CuPy, or a CUstream as an integer. An
    integer's stream must outlive the tensors and operations that are made or used on it.
    """
    token = chosen.set((handle_of(stream), stream))
    try:
        yield
    finally:
        chosen.reset(token)


def handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle) is not int or handle < 0:
        raise TypeError(f"{stream!r} is not a CUDA stream")
    return handle


def of_torch(device: int) -> OwnedHandle:
    # The public current_stream() takes microseconds. PyTorch never destroys a stream of its own.
    return sys.modules["torch"]._C._cuda_getCurrentRawStream(device), None


def of_cupy(device: int) -> OwnedHandle:
    cuda = sys.modules["cupy"].cuda
    try:
        stream = cuda.get_current_stream(device)
    except TypeError:
        # Before version 13, CuPy tells only the current device's. To enter a device would leave its primary
        # context current, so that is done only for another one.
        with cuda.Device(device) if cuda.Device().id != device else contextlib.nullcontext():
            stream = cuda.get_current_stream()
    return stream.ptr, stream


def all_current(device: int) -> Iterator[OwnedHandle]:
    """The streams other than the default that are current in some way, by precedence."""
    if (stream := chosen.get()) is not None:
        yield stream
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized() and (stream := of_torch(device))[0]:
        yield stream
    if sys.modules.get("cupy") is not None and (stream := of_cupy(device))[0]:
        yield stream


def current(device: int) -> OwnedHandle:
    """For a call that is given no array of PyTorch's or CuPy's."""
    return next(all_current(device), DEFAULT)
