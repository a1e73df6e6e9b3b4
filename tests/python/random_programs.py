"""Draws a program, and works out with the oracle what it should do.

Most of the language is exact in IEEE arithmetic, so results are compared bit for bit. Whatever may round
otherwise than NumPy does comes last in its statement, with a bound.
"""

import math

import numpy as np
from hypothesis import strategies as st

import oracle
from oracle import COMPLEX, DRAWN, INTEGER, REAL, Value
from random_arguments import random_argument
from random_array_functions import ArrayFunctions

EXTENTS = [3, 1, 2, 8, 5, 0, 16, 17, 33, 64, 130, 257, 1024, 4099]
EXACT_REDUCERS = ["sum", "max", "min", "sum", "argmax", "argmin", "any", "all"]
SCALARS = {2: "i64", -3: "i64", 300: "i64", 0.5: "f64", -0.1: "f64", 1j: "c128", True: "bool", math.pi: "f64"}


class Program(ArrayFunctions):
    def __init__(self, draw, most_elements):
        self.draw = draw
        self.most_elements = most_elements
        # One empty extent empties most of a program, so few programs have any.
        self.least_extent = self.choose([1, 1, 1, 0, 1, 1, 1, 1])
        self.usual_dtype = self.choose(DRAWN)
        self.statements = []
        self.buffers = []
        self.tensors = {}
        self.constants = {}  # Scalars, indices, and the lengths of segments.
        self.outputs = []
        self.named = []  # Temporaries and outputs that later statements may read.
        for _ in range(self.choose([1, 1, 2, 3])):
            self.choose([self.create_output, self.create_output, self.write_in_place])()

    def choose(self, options):
        return self.draw(st.sampled_from(list(options)))

    def extent(self, beside, least=0):
        room = self.most_elements // math.prod(max(extent, 1) for extent in beside)
        least = max(least, self.least_extent)
        return self.choose(extent for extent in EXTENTS if least <= extent <= max(room, 2))

    def shape(self):
        shape = []
        for _ in range(self.choose([2, 1, 2, 3, 3, 4, 0])):
            shape.append(self.extent(shape))
        return tuple(self.draw(st.permutations(shape)))

    def broadcastable(self, shape):
        kept = shape[self.choose([0, *range(len(shape) + 1)]) :]
        return tuple(self.choose([extent, extent, 1]) for extent in kept)

    # Statements

    def create_output(self):
        shape = self.shape()
        forms = [self.expression, self.rounded, self.inexact_reduction, self.expression]
        value = self.choose([*forms, self.inexact_array_function])(shape, 2)
        name = f"y{len(self.outputs)}"
        self.statements.append(f"{name} = {value.text}")
        self.outputs.append(value)
        if value.slack is None:
            self.named.append(Value(name, value.dtype, oracle.rounded_to(value.data, value.dtype)))

    def write_in_place(self):
        name = (
            self.choose(self.tensors)
            if self.tensors and self.choose([True, False])
            else self.new_tensor(self.shape())
        )
        target = self.read(name)
        view = self.view(name)
        place = ...
        if view.ndim > 0:
            forms = [":", "1:", ":-1", "::-1", "::2", "a tensor", "an argument"]
            index = self.choose(forms + ["two tensors"] * (view.ndim > 1 and view.size > 0))
            if index == "an argument":
                start = self.new_integer(self.choose(range(-len(view), len(view) + 1)))
                index = f"{start}:{start} + {self.choose([1, 2])}"
            if index == "a tensor":
                index = self.new_constant(
                    self.generator().permutation(len(view))[::2] - self.choose([0, len(view)])
                )
            if index == "two tensors":
                rows = self.generator().permutation(len(view))
                columns = self.generator().integers(-view.shape[-1], view.shape[-1], len(view))
                index = f"{self.new_constant(rows)}, ..., {self.new_constant(columns)}"
            place = eval(f"np.s_[{index}]", globals(), self.constants)
            target = Value(f"{name}[{index}]", target.dtype, oracle.as_computed(view[place], target.dtype))
        value = self.expression(self.broadcastable(target.data.shape), 2)
        if value.kind > target.kind or target.dtype in oracle.NOT_IN_NUMPY:
            value = oracle.cast(value, target.dtype)
        symbol = self.choose(["=", "+="])
        self.statements.append(f"{target.text} {symbol} {value.text}")
        result = value if symbol == "=" else oracle.binary("({} + {})", target, value)
        view[place] = oracle.as_stored(result.data, target.dtype)

    # Leaves

    def new_tensor(self, shape, dtype=None):
        name = f"x{len(self.tensors)}"
        dtype = dtype or (self.usual_dtype if self.choose([True, True, False]) else self.choose(DRAWN))
        self.tensors[name] = random_argument(self.draw, shape, dtype, self.buffers)
        return name

    def generator(self):
        return np.random.default_rng(self.choose(range(4)))

    def new_constant(self, integers):
        name = f"n{len(self.constants)}"
        self.constants[name] = np.asarray(integers, self.choose([np.int64, np.int32]))
        return name

    def new_integer(self, value):
        self.constants[name := f"i{len(self.constants)}"] = value
        return name

    def view(self, name):
        return self.tensors[name].view_of(self.tensors[name].buffer.current)

    def read(self, name):
        dtype = self.tensors[name].buffer.dtype
        return Value(name, dtype, oracle.as_computed(self.view(name), dtype))

    def leaf(self, shape, depth=0):
        known = [value for value in (*map(self.read, self.tensors), *self.named) if value.data.shape == shape]
        if known and self.choose([True, False]):
            return known[self.choose(range(len(known)))]
        return self.read(self.new_tensor(shape))

    def scalar(self):
        number = self.choose(SCALARS)
        text = "pi" if number == math.pi else f"({number})"
        if self.choose([True, False]):
            self.constants[text := f"s{len(self.constants)}"] = number
        return Value(text, SCALARS[number], np.asarray(number), is_scalar=True)

    # Expressions. Each returns a value of the shape that it is given.

    def expression(self, shape, depth):
        if depth < 0:
            return self.leaf(shape)
        forms = [self.leaf, self.binary, self.binary, self.unary, self.cast, self.viewed, self.temporary]
        forms += [self.where, self.counted, self.reduction, self.row_program, self.product, self.pack]
        forms += [self.gather, self.by_segments, self.siblings, self.all_pairs, self.strands]
        return self.choose(forms + self.array_functions(shape))(shape, depth - 1)

    def tame(self, value):
        if value.kind <= INTEGER or oracle.is_tame(value.data):
            return value
        small = oracle.binary("({} % {})", oracle.cast(value, "i8"), Value("5", "i64", np.asarray(5), True))
        return oracle.cast(small, value.dtype)

    def real(self, value):
        return oracle.cast(value, "f32") if value.kind == COMPLEX else value

    def unary(self, shape, depth):
        x = self.expression(shape, depth)
        forms = [form for form, (_, lowest, highest) in oracle.UNARY.items() if lowest <= x.kind <= highest]
        return oracle.unary(self.choose(forms), x) if forms else x

    def binary(self, shape, depth):
        x = self.expression(shape, depth)
        y = (
            self.expression(self.broadcastable(shape), depth)
            if self.choose([True, True, False])
            else self.scalar()
        )
        if self.choose([False, True]):
            x, y = y, x
        kind = oracle.kind_of(oracle.promote(x, y))
        forms = [form for form, (_, lowest, highest) in oracle.BINARY.items() if lowest <= kind <= highest]
        # NumPy may fuse a complex product, and leaves open the sign of a zero that it has computed.
        if kind == COMPLEX and not (oracle.is_tame(x.data) and oracle.is_tame(y.data)):
            forms.remove("({} * {})")
        if y.text not in self.tensors and y.kind >= REAL and not np.all(y.data):
            forms = [form for form in forms if "/" not in form]
        return oracle.binary(self.choose(forms), x, y)

    def where(self, shape, depth):
        condition, x = self.expression(self.broadcastable(shape), depth), self.expression(shape, depth)
        return oracle.where(condition, x, self.scalar() if self.choose([True, False]) else self.leaf(shape))

    def cast(self, shape, depth):
        return oracle.cast(self.expression(shape, depth), self.choose(DRAWN))

    def temporary(self, shape, depth):
        return self.name_value(self.expression(shape, depth))

    def name_value(self, value):
        self.statements.append(f"_t{len(self.named)} = {value.text}")
        self.named.append(Value(f"_t{len(self.named)}", value.dtype, value.data))
        return self.named[-1]

    def viewed(self, shape, depth):
        axes = tuple(self.draw(st.permutations(range(len(shape)))))
        views = [
            (tuple(shape[axis] for axis in np.argsort(axes)), f"permute({{}}, {axes})"),
            (shape[::-1], "{}.T"),
            (shape[::-1], f"reshape({{}}, {shape})"),
            (self.broadcastable(shape), f"broadcast_to({{}}, {shape})"),
            ((*shape, 2), "{}[..., -1]"),
            ((*shape, 2), "{}[..., ONE]"),
            ((3, *shape), "{}[ONE - 2]"),
        ]
        if shape:
            views += [((shape[0] + 1, *shape[1:]), "{}[1:]"), ((*shape[:-1], 2 * shape[-1]), "{}[..., ::-2]")]
            views.append(((*shape[:-1], shape[-1] + 2), f"{{}}[..., ONE:ONE + {shape[-1]}]"))
            views.append(((shape[-1], *shape[1:-1], shape[0])[: len(shape)], "swapaxes({}, 0, -1)"))
        if len(shape) > 1:
            views.append(((*shape[:-2], shape[-1], shape[-2]), "{}.mT"))
        if shape[:1] == (1,):
            views.append((shape[1:], "{}[None]"))
        source_shape, form = self.choose(views)
        x = self.expression(source_shape, depth)
        if "ONE" in form:
            form = form.replace("ONE", self.new_integer(1))
        return oracle.rearranged(form, x, self.constants)

    def reduced(self, shape, depth, least):
        """An operand, its axes to reduce, and keepdims."""
        keepdims = 1 in shape and self.choose([True, False])
        extents = [(extent, False) for extent in shape]
        for _ in range(1 if keepdims else self.choose([1, 1, 2])):
            place = shape.index(1) if keepdims else self.choose(range(len(extents) + 1))
            extents[place : place + keepdims] = [(self.extent([e for e, _ in extents], least), True)]
        axes = tuple(axis for axis, (_, is_reduced) in enumerate(extents) if is_reduced)
        return self.expression(tuple(extent for extent, _ in extents), depth), axes, keepdims

    def reduction(self, shape, depth):
        name = self.choose(EXACT_REDUCERS)
        return self.exact_reduction(
            name, *self.reduced(shape, depth, least=name not in ("sum", "any", "all"))
        )

    def exact_reduction(self, name, x, axes, keepdims):
        reduce = oracle.reduction if name in ("sum", "max", "min") else oracle.place_or_truth
        return reduce(name, self.tame(x) if name == "sum" else self.real(x), axes, keepdims)

    def row_program(self, shape, depth):
        """Reductions of a value, each subtracted from it."""
        if not shape or 0 in shape:
            return self.leaf(shape)
        axes = tuple(sorted(self.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))))
        x = self.expression(shape, depth)
        for _ in range(self.choose([1, 2])):
            x = self.name_value(oracle.cast(x, "i8") if x.dtype == "bool" else x)
            x = oracle.binary(
                "({} - {})", x, self.exact_reduction(self.choose(EXACT_REDUCERS), x, axes, True)
            )
        return x

    def siblings(self, shape, depth):
        x, axes, keepdims = self.reduced(shape, depth, least=1)
        x = self.name_value(oracle.cast(x, "i8") if x.dtype == "bool" else x)
        first, second = (
            self.exact_reduction(self.choose(EXACT_REDUCERS), x, axes, keepdims) for _ in range(2)
        )
        return oracle.binary("({} + {})", first, second)

    def all_pairs(self, shape, depth):
        """Two tensors that broadcast against each other, reduced over a third axis."""
        if len(shape) < 2:
            return self.leaf(shape)
        *batch, m, n = shape
        k = self.extent([*batch, max(m, n)], least=1)
        a, b = (self.real(self.leaf((*batch, *sides, k))) for sides in ((m, 1), (1, n)))
        return self.exact_reduction(
            self.choose(["max", "min"]), oracle.binary("({} + {})", a, b), (len(shape),), False
        )

    def strands(self, shape, depth):
        """The parts of a short last axis."""
        x = self.name_value(self.leaf((*shape, self.choose([2, 3, 4]))))
        total, *others = (
            Value(f"{x.text}[..., {i}]", x.dtype, x.data[..., i]) for i in range(x.data.shape[-1])
        )
        for other in others:
            total = oracle.binary("({} + {})", total, other)
        return total

    def counted(self, shape, depth):
        count = math.prod(shape)
        return Value(f"reshape(arange({count}), {shape})", "i64", np.arange(count).reshape(shape))

    def inexact_reduction(self, shape, depth):
        return oracle.reduction(self.choose(["sum", "mean"]), *self.reduced(shape, depth - 1, least=0))

    def rounded(self, shape, depth):
        name = self.choose(oracle.ROUNDED)
        x = self.expression(shape, depth - 1)
        # CUDA's lgamma loses its accuracy near the zeros on the negative side.
        x = oracle.unary("abs({})", self.real(x)) if name == "lgamma" else x
        takes_complex = oracle.ROUNDED[name][1] == COMPLEX and oracle.is_tame(x.data)
        return oracle.rounded(name, x if takes_complex else self.real(x))

    def product(self, shape, depth):
        k = self.extent([*shape[:-2], max(shape[-2:], default=1)])
        right = (*self.broadcastable(shape[:-2]), k, shape[-1]) if len(shape) >= 2 else (k,)
        left = (*shape[:-1], k) if len(shape) >= 2 else (*shape, k)
        return oracle.product(*self.factors(left, right, depth))

    def factors(self, left, right, depth):
        a, b = (self.tame(self.expression(operand, depth)) for operand in (left, right))
        if a.kind != b.kind and max(a.kind, b.kind) >= REAL:
            a, b = (self.tame(oracle.cast(value, oracle.promote(a, b))) for value in (a, b))
        return a, b

    def pack(self, shape, depth):
        if len(shape) < 2:
            return self.leaf(shape)
        segments, max_length, *trailing = shape
        lengths = self.generator().integers(0, max_length + 2, segments)
        x = self.expression((int(lengths.sum()) + self.choose([0, 3]), *trailing), depth)
        return oracle.pack(x, self.bounds(lengths), max_length)

    def bounds(self, lengths):
        if self.choose([True, False]):
            return Value(f"lengths={self.new_constant(lengths)}", "i64", lengths)
        return Value(f"offsets={self.new_constant(np.cumsum([0, *lengths]))}", "i64", lengths)

    def segments(self, count, rows):
        return self.bounds(np.diff(np.sort(self.generator().integers(0, rows + 1, count)), prepend=0))

    def gather(self, shape, depth):
        first = self.choose(range(len(shape) + 1))
        end = self.choose(range(first, len(shape) + 1))
        extent = self.extent([*shape[:first], *shape[end:]], least=1)
        x = self.expression((*shape[:first], extent, *shape[end:]), depth)
        picks = self.generator().integers(-extent, extent, shape[first:end])
        text = f"{x.text}[{':, ' * first}{self.new_constant(picks)}]"
        return Value(text, x.dtype, np.asarray(np.take(x.data, picks, first)))

    def by_segments(self, shape, depth):
        if not shape:
            return self.leaf(shape)
        name = self.choose(["sum", "repeat", "unpack", "matmul"])
        other = self.extent(shape[1:])
        count, rows = (shape[0], other) if name == "sum" else (other, shape[0])
        bounds = self.segments(count, rows)
        if name == "sum":
            return oracle.segment_sum(self.tame(self.expression((rows, *shape[1:]), depth)), bounds)
        if name == "unpack":
            p = self.expression((count, self.extent([count, *shape[1:]]), *shape[1:]), depth)
            return oracle.unpack(p, bounds, rows)
        if name == "repeat" or len(shape) != 2:
            return oracle.segment_repeat(self.expression((count, *shape[1:]), depth), bounds, rows)
        k = self.extent([max(rows, count * shape[1])])
        return oracle.segment_matmul(*self.factors((rows, k), (count, k, shape[1]), depth), bounds)
