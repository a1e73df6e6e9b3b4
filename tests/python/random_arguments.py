"""Random tensors: views, with any strides and offset, of buffers that they may share."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from oracle import COMPLEX, INTEGER, REAL, STORED, as_stored, kind_of


@dataclass(eq=False)
class Buffer:
    dtype: str
    initial: np.ndarray
    current: np.ndarray  # As the statements so far have left it.


@dataclass
class Argument:
    buffer: Buffer
    offset: int
    order: list  # The axes, from the slowest in memory to the fastest.
    padded: list
    crop: tuple
    steps: tuple

    def view_of(self, flat):
        """`flat` is a NumPy array or a Kiln tensor."""
        block = flat[self.offset : self.offset + math.prod(self.padded)]
        block = block.reshape([self.padded[axis] for axis in self.order])
        axes = np.argsort(self.order).tolist()
        block = block.transpose(axes) if isinstance(block, np.ndarray) else block.permute(axes)
        return block[(*self.crop, ...)][(*self.steps, ...)]


def random_data(draw, dtype, count):
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    is_wild = draw(st.sampled_from([False, False, True]))
    if kind_of(dtype) == INTEGER and is_wild:
        limits = np.iinfo(STORED[dtype])
        return random.integers(limits.min, limits.max, count, STORED[dtype], endpoint=True)
    if kind_of(dtype) < REAL:
        return random.integers(-4 if dtype[0] == "i" else 0, 2 if dtype == "bool" else 5, count).astype(
            STORED[dtype]
        )
    parts = random.normal(0, 10, (2, count)) if is_wild else random.integers(-8, 9, (2, count)) / 4
    if is_wild and kind_of(dtype) == REAL and draw(st.booleans()):
        parts[0, random.integers(0, count, 4)] = [np.nan, np.inf, -np.inf, -0.0]
    # This leaves fp8 no infinity. A copy would keep one, and the oracle cannot tell a copy from a formula.
    return as_stored(parts[0] + 1j * parts[1] if kind_of(dtype) == COMPLEX else parts[0], dtype)


def random_argument(draw, shape, dtype, buffers):
    """It lies in one of `buffers`, or in a new one, which is added to them."""
    is_plain = draw(st.booleans())
    order = list(range(len(shape))) if is_plain else draw(st.permutations(range(len(shape))))
    steps = [1 if is_plain else draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    spans = [extent * abs(step) for extent, step in zip(shape, steps, strict=True)]
    padded = [span + (0 if is_plain else draw(st.sampled_from([0, 0, 1, 8]))) for span in spans]
    offset = draw(st.sampled_from([0, 0, 0, 1, 2, 3, 4, 8]))

    count = offset + math.prod(padded)
    roomy = [buffer for buffer in buffers if buffer.dtype == dtype and len(buffer.initial) >= count]
    if roomy and draw(st.booleans()):
        buffer = draw(st.sampled_from(roomy))
    else:
        data = random_data(draw, dtype, count + 16)
        buffers.append(buffer := Buffer(dtype, data, data.copy()))
    return Argument(
        buffer,
        offset,
        order,
        padded,
        tuple(map(slice, spans)),
        tuple(slice(None, None, step) for step in steps),
    )
