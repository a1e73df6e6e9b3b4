"""The forms of a random program that join, index, scan, sort, scatter, reinterpret or draw values."""

import numpy as np

import oracle
from oracle import COMPUTED, DRAWN, INTEGER, STORED, Value

INTEGERS = [dtype for dtype in DRAWN if oracle.kind_of(dtype) == INTEGER]


def size_of(dtype):
    return np.dtype(STORED[dtype]).itemsize


class ArrayFunctions:
    """A part of `random_programs.Program`. Each form returns a value of the shape that it is given."""

    def array_functions(self, shape):
        forms = [self.random, self.two_indices, self.bitcast, self.searchsorted, self.filled, self.sample]
        if shape:
            forms += [self.concat, self.scan, self.sort, self.topk, self.scatter, self.rearranged, self.codes]
        return forms + [self.bincount, self.flatnonzero] * (len(shape) == 1)

    def inexact_array_function(self, shape, depth):
        if shape and self.choose([True, False]):
            x = self.real(self.expression(shape, depth - 1))
            return oracle.logcumsumexp(x, self.along(shape)[0], self.choose([False, True]))
        arguments, bits = self.drawn_bits(shape)
        precise = oracle.normal(bits)
        return Value(f"normal({arguments})", "f32", precise, slack=2e-5 * np.abs(precise) + 1e-7)

    def along(self, shape):
        """An axis, and a function that gives the shape another extent there."""
        axis = self.choose(range(len(shape)))
        return axis, lambda extent: (*shape[:axis], extent, *shape[axis + 1 :])

    def integers(self, shape, depth):
        x = self.expression(shape, depth)
        return x if x.kind == INTEGER else oracle.cast(x, self.choose(INTEGERS))

    # Bits

    def bitcast(self, shape, depth):
        dtype, source = self.choose([*INTEGERS, "f32", "bf16", "u64"]), self.choose(DRAWN)
        ratio = size_of(dtype) / size_of(source)
        if ratio != 1 and (not shape or 0 in shape or shape[-1] * ratio % 1):
            source, ratio = dtype, 1
        # Through integers, since the bits of a computed NaN or zero are left open.
        x = self.integers((*shape[:-1], int(shape[-1] * ratio)) if shape else (), depth)
        x = oracle.bitcast(oracle.cast(x, source), dtype)
        if dtype == "u64":
            x = oracle.cast(oracle.binary("({} >> {})", x, Value("3", "i64", np.asarray(3), True)), "i64")
        return x

    def codes(self, shape, depth):
        bits = self.choose([4, 2, 1])
        if shape[-1] * bits % 8 == 0 and self.choose([True, False]):
            q = self.expression((*shape[:-1], shape[-1] * bits // 8), depth)
            return oracle.unpack_bits(oracle.cast(q, "u8"), bits)
        return oracle.pack_bits(self.integers((*shape[:-1], shape[-1] * 8 // bits), depth), bits)

    # Shapes and indices

    def filled(self, shape, _depth):
        dtype, value = self.choose(DRAWN), self.choose([False, True])
        text = f"full({shape}, {value}, {dtype})" if value else f"zeros({shape}, {dtype})"
        return Value(text, dtype, np.full(shape, value, COMPUTED[dtype]))

    def concat(self, shape, depth):
        axis, resized = self.along(shape)
        cuts = sorted(shape[axis] * self.choose(range(5)) // 4 for _ in range(self.choose([1, 1, 2, 4])))
        extents = np.diff([0, *cuts, shape[axis]]).tolist()
        pieces = [self.expression(resized(extent), depth if len(cuts) < 2 else -1) for extent in extents]
        # A piece is converted once, to the type of the whole.
        is_mixed = len({piece.kind for piece in pieces}) > 1
        return oracle.concat([self.tame(piece) if is_mixed else piece for piece in pieces], axis)

    def rearranged(self, shape, depth):
        axis, resized = self.along(shape)
        extent = shape[axis]
        name = self.choose(["roll", "pad", "repeat", "take_along_axis"] + ["stack"] * (0 < extent <= 3))
        if name == "pad":
            before, after = (extent * self.choose(range(3)) // 4 for _ in range(2))
            widths = tuple((before, after) if i == axis else (0, 0) for i in range(len(shape)))
            x = self.expression(resized(extent - before - after), depth)
            return oracle.pad(x, widths, self.choose([0, True]))
        if name == "roll":
            source, form = shape, f"roll({{}}, {self.choose([1, -2, 8, 300])}, {self.choose([axis, None])})"
        elif name == "repeat":
            count = self.choose(count for count in (2, 3, 8, 1) if extent % count == 0)
            source, form = resized(extent // count), f"repeat({{}}, {count}, {axis})"
        elif name == "stack":
            source, form = (*shape[:axis], *shape[axis + 1 :]), f"stack([{'{0}, ' * extent}], {axis})"
        else:
            source = resized(self.extent(resized(1), least=1))
            picks = self.new_constant(self.generator().integers(-source[axis], source[axis], shape))
            form = f"take_along_axis({{}}, {picks}, {axis})"
        return oracle.rearranged(form, self.name_value(self.expression(source, depth)), self.constants)

    def two_indices(self, shape, depth):
        x = self.expression((5, 3), depth)
        rows = self.generator().integers(-5, 5, shape)
        columns = self.generator().integers(-3, 3, self.broadcastable(shape))
        text = f"{x.text}[{self.new_constant(rows)}, {self.new_constant(columns)}]"
        return Value(text, x.dtype, np.asarray(x.data[rows, columns]))

    # Scans, order and scatters

    def scan(self, shape, depth):
        name = self.choose(["cumsum", "cummax", "cummin", "cumprod", "linear_scan"])
        axis, reverse, bounds = self.along(shape)[0], self.choose([False, True]), None
        if axis == 0 and self.choose([False, True]):
            bounds = self.segments(self.extent([1]), shape[0])
        if name == "linear_scan":
            a, b = self.integers(self.broadcastable(shape), depth), self.integers(shape, depth)
            return oracle.linear_scan(a, b, axis, reverse, bounds)
        # Batch invariance refuses to add or multiply reals by segments.
        x = self.integers(shape, depth) if bounds and "cumm" not in name else self.expression(shape, depth)
        x = self.tame(x) if name == "cumsum" else self.real(x)
        if name == "cumprod" and x.kind > INTEGER:
            x = oracle.unary("sign({})", x)
        return oracle.scan(name, x, axis, reverse, bounds)

    def sort(self, shape, depth):
        x = self.real(self.expression(shape, depth))
        return oracle.sort(x, self.along(shape)[0], self.choose([False, True]))[self.choose([0, 1])]

    def topk(self, shape, depth):
        axis, resized = self.along(shape)
        x = self.expression(resized(max(shape[axis], self.extent(resized(1)))), depth)
        return oracle.topk(self.real(x), shape[axis], axis, self.choose([True, False]))[self.choose([0, 1])]

    def searchsorted(self, shape, depth):
        v = self.real(self.expression(shape, depth))
        a = self.real(self.expression((self.extent([1]),), depth))
        return oracle.searchsorted(oracle.sort(a, 0, False)[0], v, self.choose(["left", "right"]))

    def flatnonzero(self, shape, depth):
        return oracle.flatnonzero(self.expression(self.shape(), depth), shape[0], self.choose([-1, 7]))

    def scatter(self, shape, depth):
        axis, resized = self.along(shape)
        count = self.extent(resized(1)) if shape[axis] else 0
        picks = self.generator().integers(-shape[axis], max(shape[axis], 1), count)
        name, x = self.choose(["add", "max", "min"]), self.tame(self.real(self.expression(shape, depth)))
        values = self.tame(oracle.cast(self.expression(resized(count), depth), x.dtype))
        return oracle.scatter(name, x, Value(self.new_constant(picks), "i64", picks), values, axis)

    def bincount(self, shape, depth):
        picks = self.generator().integers(0, max(shape[0], 1), self.extent([1]) if shape[0] else 0)
        weights = self.tame(self.expression(picks.shape, depth)) if self.choose([False, True]) else None
        return oracle.bincount(Value(self.new_constant(picks), "i64", picks), shape[0], weights)

    # Random numbers

    def drawn_bits(self, shape):
        """The arguments of a random tensor, and its bits."""
        offset = self.choose([0, 4, 7])
        arguments = f"{self.new_integer(5)}, {shape}{f', {offset}' if offset else ''}"
        return arguments, oracle.philox(5, shape, offset)

    def random(self, shape, _depth):
        arguments, bits = self.drawn_bits(shape)
        if self.choose([True, False]):
            return Value(f"uniform({arguments})", "f32", oracle.uniform(bits))
        return Value(f"random_bits({arguments})", "u32", bits)

    def sample(self, shape, depth):
        """With settings that leave one token. test_random.py checks the distributions."""
        logits = self.tame(self.real(self.expression((*shape, self.extent(shape, least=1)), depth)))
        logits = oracle.cast(logits, "f32") if logits.kind <= INTEGER else logits
        setting = self.choose(["temperature=0", "top_k=1", "top_p=1e-9"])
        text = f"sample({logits.text}, {self.new_integer(5)}, {setting})"
        return Value(text, "i64", np.asarray(logits.data.argmax(-1)))
