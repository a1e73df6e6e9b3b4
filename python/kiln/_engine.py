"""The process's one runtime, which starts on first use."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kiln import _native
from kiln._error import Error

PACKAGE = Path(__file__).parent

Folder = str | os.PathLike[str]

# A workload or a bundle: its path, or its contents.
Resource = str | os.PathLike[str] | bytes | bytearray | memoryview

# Where NVIDIA's wheels for CUDA 13 and 12 put NVRTC.
_WHEEL_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")

_starting = threading.RLock()
_engine: _native.Engine | None = None


@dataclass(frozen=True, kw_only=True)
class Counters:
    compiled: int
    """Distinct kernels."""

    cached: int
    """Hits: distinct kernels that were found on disk or in a bundle."""

    missed: int
    """Times that a kernel was found nowhere, whether or not it was then compiled."""

    fallbacks: int
    """Calls and prepared operations that got other kernels than their best."""

    compile_seconds: float
    """Summed over threads."""


def native_resource(resource: Resource) -> tuple[bytes, bool]:
    """The bytes of a path or of the contents, and whether they are a path."""
    if isinstance(resource, bytes | bytearray | memoryview):
        return bytes(resource), False
    return os.fsencode(resource), True


def nvrtc_setting() -> str:
    """KILN_NVRTC, or else the folders of the installed wheels. The runtime picks what suits the driver."""
    folders = (os.path.join(site, folder) for site in sys.path if site for folder in _WHEEL_FOLDERS)
    return os.environ.get("KILN_NVRTC") or ":".join(filter(os.path.isdir, folders))


def _present(emulator: str, arch: str | None) -> None:
    import ctypes

    present = ctypes.CDLL(emulator).kilnEmulatorPresent
    present.restype = ctypes.c_char_p
    if problem := present(None if arch is None else arch.encode()):
        raise Error("argument", problem.decode())


def configure(
    *,
    cache_dir: Folder | None = None,
    cache_limit: int | None = None,
    cache_layers: Sequence[Folder] = (),
    bundles: Sequence[Resource] = (),
    strict: bool = False,
    no_fallback: bool = False,
    record: Folder | None = None,
    log: Callable[[str, str], object] | None = None,
    memory_limit: int | None = None,
    call_cache_limit: int | None = None,
    fork_safe: bool = False,
    emulate: bool | str = False,
) -> None:
    """Starts the runtime, before any other call does so with the defaults.

    `log` takes a level, "info" or "warning", and a message, on any thread, and must not call Kiln. With
    `emulate`, kernels run on the CPU, which needs a C++ compiler. It may name the architecture, "sm_80" or
    "sm_90". The others take the place of the KILN_ variables, and the limits are in bytes.
    """
    global _engine
    if isinstance(cache_layers, str | os.PathLike):
        raise Error("argument", f"cache_layers is a list of folders, such as [{cache_layers!r}]")
    if isinstance(bundles, str | os.PathLike | bytes | bytearray | memoryview):
        raise Error("argument", "bundles is a list of paths or of bytes, such as ['app.kiln']")
    limits = {"cache_limit": cache_limit, "memory_limit": memory_limit, "call_cache_limit": call_cache_limit}
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**63):
            raise Error("argument", f"{name} is a number of bytes above 0, and not {limit!r}")
    settings = _native.Settings()
    settings.call_cache_limit = call_cache_limit or 0
    settings.cache_dir = os.fspath(cache_dir or "")
    settings.cache_limit = cache_limit or 0
    settings.cache_layers = [os.fspath(layer) for layer in cache_layers]
    settings.strict = bool(strict)
    settings.no_fallback = bool(no_fallback)
    settings.record = os.fspath(record or "")
    settings.memory_limit = memory_limit or 0
    settings.fork_safe = bool(fork_safe)
    settings.nvrtc = nvrtc_setting()
    for bundle in bundles:
        settings.add_bundle(*native_resource(bundle))
    if log is not None:
        settings.set_log(log)
    if emulate:
        settings.driver = str(PACKAGE / "lib" / "libkiln_emulator.so")
        settings.nvrtc = "none" if settings.nvrtc == "none" else settings.driver
    with _starting:
        if _engine is not None:
            raise Error(
                "argument", "Kiln has already started; call kiln.configure once, before any other call"
            )
        if emulate:
            _present(settings.driver, emulate if isinstance(emulate, str) else None)
        try:
            _engine = _native.Engine(settings)
        except Error as error:
            if error.code != "no_driver":
                raise
            advice = "Without a GPU, call kiln.configure(emulate=True) first."
            raise Error(error.code, f"{error}\n{advice}") from None


def engine() -> _native.Engine:
    while _engine is None:
        with _starting:
            if _engine is None:
                configure()
    return _engine


def counters() -> Counters:
    """What this process has compiled, found and missed."""
    return engine().counters()
