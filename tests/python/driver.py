"""What an application does with the CUDA driver, beside Kiln."""

import contextlib
import ctypes
from ctypes import byref, c_uint, c_void_p

import pytest

from support import EMULATOR

NON_BLOCKING = SM_RESOURCE = GREEN_DEFAULT_STREAM = 1
Resource = ctypes.c_uint64 * 18  # CUdevResource


class Driver:
    """Contexts and streams are integers."""

    def __init__(self, is_emulated):
        self.library = ctypes.CDLL(EMULATOR if is_emulated else "libcuda.so.1")
        self.call("cuInit", 0)
        self.primary = self.make("cuDevicePrimaryCtxRetain", 0)

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    def make(self, name, *arguments):
        self.call(name, byref(made := c_void_p()), *arguments)
        return made.value

    @contextlib.contextmanager
    def current(self, context):
        self.call("cuCtxPushCurrent_v2", c_void_p(context))
        try:
            yield
        finally:
            self.make("cuCtxPopCurrent_v2")

    def context_of(self, stream):
        self.call("cuStreamGetCtx", c_void_p(stream), byref(context := c_void_p()))
        return context.value

    def stream(self):
        with self.current(self.primary):
            return self.make("cuStreamCreate", NON_BLOCKING)

    def stream_of_new_context(self):
        self.make("cuCtxCreate_v2", 0, 0)
        stream = self.make("cuStreamCreate", NON_BLOCKING)
        self.make("cuCtxPopCurrent_v2")
        return stream

    def green_stream(self, sms=16):
        if not hasattr(self.library, "cuGreenCtxStreamCreate"):
            pytest.skip("this test needs a driver with green contexts")
        whole, group = Resource(), Resource()
        self.call("cuDeviceGetDevResource", 0, whole, SM_RESOURCE)
        self.call("cuDevSmResourceSplitByCount", group, byref(c_uint(1)), whole, None, 0, sms)
        descriptor = self.make("cuDevResourceGenerateDesc", group, 1)
        green = self.make("cuGreenCtxCreate", c_void_p(descriptor), 0, GREEN_DEFAULT_STREAM)
        return self.make("cuGreenCtxStreamCreate", c_void_p(green), NON_BLOCKING, 0)

    def count_waits(self, first, second):
        """Returns a function that says how often each has waited for the other since now.

        Only the emulator counts. A context stands for its default stream.
        """
        if not hasattr(self.library, "kilnEmulatorWaits"):
            pytest.skip("this test counts the emulator's waits; test_libraries.py shows the order on a GPU")

        def totals():
            pair = c_void_p(first), c_void_p(second)
            return self.library.kilnEmulatorWaits(*pair), self.library.kilnEmulatorWaits(*pair[::-1])

        start = totals()
        return lambda: tuple(now - then for now, then in zip(totals(), start, strict=True))


@pytest.fixture(scope="session", name="driver")
def driver_fixture(is_emulated):
    return Driver(is_emulated)
