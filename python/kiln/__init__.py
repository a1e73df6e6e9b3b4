"""Kiln turns array code into GPU kernels.

@kiln.jit
def scaled_sums(x, s):
    return (x * s).sum(1)
"""

from kiln import _native
from kiln._creation import asarray, empty, pinned
from kiln._description import Options, Range, Spec
from kiln._engine import Counters, configure, counters
from kiln._error import Error
from kiln._functions import *  # noqa: F403
from kiln._graphs import Event, Graph, Stream, capture
from kiln._jit import Traced, jit
from kiln._memory import MemoryUsage, memory_usage
from kiln._programs import Operation, eval, prepare, synchronize
from kiln._streams import use_stream
from kiln._tensor import Tensor
from kiln._torch_op import torch_op
from kiln._user_code import define_function, define_kernel
from kiln._warmup import Warmup, preload, prewarm

__version__ = _native.VERSION

# The language's functions are left out, since `import *` would hide Python's own sum, max and others.
__all__ = [
    "Counters",
    "Error",
    "Event",
    "Graph",
    "MemoryUsage",
    "Operation",
    "Options",
    "Range",
    "Spec",
    "Stream",
    "Tensor",
    "Traced",
    "Warmup",
    "asarray",
    "capture",
    "configure",
    "counters",
    "define_function",
    "define_kernel",
    "empty",
    "eval",
    "jit",
    "memory_usage",
    "pinned",
    "preload",
    "prepare",
    "prewarm",
    "synchronize",
    "torch_op",
    "use_stream",
]
