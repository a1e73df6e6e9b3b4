"""Streams, events and graphs, for a program that has no other GPU library."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from kiln import _native, _streams
from kiln._call import place
from kiln._engine import engine
from kiln._error import Error


class Stream:
    """A new stream, for kiln.use_stream. It runs in order with the default stream.

    As in CUDA, a lower number is a higher priority.
    """

    __module__ = "kiln"

    def __init__(self, priority: int = 0, *, device: int | None = None) -> None:
        self.device = place(device)[0]
        self._stream = engine().create_stream(operator.index(priority), self.device)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._stream.handle

    def synchronize(self) -> None:
        """As kiln.synchronize, for this stream."""
        engine().synchronize(*_place_of(self, None))


def _place_of(stream: Any, device: int | None) -> tuple[int, _streams.OwnedHandle]:
    """None stands for the current stream."""
    if stream is None:
        return place(device)
    ordinal = stream.device if isinstance(stream, Stream) and device is None else place(device)[0]
    return ordinal, (_streams.handle_of(stream), stream)


class Event:
    """Marks all that has been queued so far on a stream, by default the current one."""

    __module__ = "kiln"

    def __init__(self, stream: Any = None, *, device: int | None = None) -> None:
        self._event = engine().record(*_place_of(stream, device))

    def hold_back(self, stream: Any = None) -> None:
        """Makes what is queued on that stream from now on wait for this point. The host does not wait."""
        engine().hold_back(self._event, *_place_of(stream, None))

    def is_reached(self) -> bool:
        return self._event.is_reached()

    def synchronize(self) -> None:
        self._event.synchronize()


class Graph:
    """The calls that kiln.capture has recorded. It keeps their tensors alive."""

    __module__ = "kiln"

    def __init__(self, captured: _native.Capture, device: int) -> None:
        self._capture = captured
        self._device = device

    def replay(self) -> None:
        """Queues them all on the current stream, with the same tensors and the same numbers."""
        engine().replay(self._capture, _streams.current(self._device))


@contextlib.contextmanager
def capture(stream: Any = None, *, device: int | None = None) -> Iterator[Graph]:
    """Records Kiln's calls in a `with` block, in place of running them, by default on a new stream."""
    if stream is None:
        stream = Stream(device=device)
    ordinal, handle = _place_of(stream, device)
    captured = engine().begin_capture(ordinal, handle)
    try:
        with _streams.use_stream(stream):
            yield Graph(captured, ordinal)
    except BaseException:
        # What went wrong first says more than that the capture is ruined.
        with contextlib.suppress(Error):
            engine().end_capture(captured, False)
        raise
    engine().end_capture(captured, True)
