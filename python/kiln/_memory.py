"""How much of a GPU's memory Kiln holds."""

from dataclasses import dataclass

from kiln._call import place
from kiln._engine import engine


@dataclass(frozen=True, kw_only=True)
class MemoryUsage:
    bytes: int
    """In tensors, workspaces and graphs."""

    peak_bytes: int
    """The most that `bytes` has been."""

    pool_bytes: int
    """What Kiln's pool holds of the GPU, in use or idle."""


def memory_usage(*, device: int | None = None) -> MemoryUsage:
    """On a GPU, by default the current one."""
    return engine().memory_usage(place(device)[0])
