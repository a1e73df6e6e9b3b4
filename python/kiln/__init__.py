"""Kiln turns a line of array code into GPU kernels.

y = kiln.eval("y = sum(x * s, 1)", x=tensor, s=0.5)
"""

from kiln import _native
from kiln._creation import asarray, empty
from kiln._engine import Counters, configure, counters
from kiln._error import Error
from kiln._memory import MemoryUsage, memory_usage
from kiln._programs import Operation, Options, Spec, eval, prepare, synchronize
from kiln._streams import use_stream
from kiln._tensor import Tensor
from kiln._user_code import define_function, define_kernel
from kiln._warmup import Warmup, preload, prewarm

__version__ = _native.VERSION

__all__ = [
    "Counters",
    "Error",
    "MemoryUsage",
    "Operation",
    "Options",
    "Spec",
    "Tensor",
    "Warmup",
    "asarray",
    "configure",
    "counters",
    "define_function",
    "define_kernel",
    "empty",
    "eval",
    "memory_usage",
    "preload",
    "prepare",
    "prewarm",
    "synchronize",
    "use_stream",
]
