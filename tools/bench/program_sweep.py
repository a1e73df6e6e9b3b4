"""The family `program-sweep`: seeded random programs of several operations, as people write them."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from bench.sweep import random_shape
from bench.workloads import ITEM_BYTES, PROGRAM_SWEEP, SEED, Row

CASES = 150
LEAST_BYTES, MOST_BYTES = 16e6, 300e6
FEWEST_ELEMENTS = 200_000  # A smaller value takes no more operations, since launching them is all their time.

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def _index(axis: int, text: str) -> str:
    return ":, " * axis + text


def _with_extent(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


class Author:
    """Writes one program. Each operation takes the latest value, and gives the next."""

    def __init__(self, draw: random.Random) -> None:
        self.draw = draw
        self.dtype = draw.choice(["f32", "f32", "bf16", "f16"])
        self.tensors: dict[str, tuple[str, Shape]] = {}
        self.statements: list[str] = []
        self.scalars: dict[str, int | float] = {}

    def tensor(self, shape: Shape, dtype: str | None = None) -> str:
        name = f"x{len(self.tensors)}"
        self.tensors[name] = dtype or self.dtype, shape
        return name

    def let(self, text: str, shape: Shape, is_output: bool = False) -> Value:
        name = f"{'y' if is_output else '_t'}{len(self.statements)}"
        self.statements.append(f"{name} = {text}")
        return Value(name, shape)

    def axis_of(self, x: Value) -> int:
        long_enough = [axis for axis, extent in enumerate(x.shape) if extent > 1]
        return self.draw.choice([*long_enough, long_enough[-1]])

    # How a program starts.

    def start(self) -> Value:
        size = LEAST_BYTES * (MOST_BYTES / 2 / LEAST_BYTES) ** self.draw.random()
        elements = size / ITEM_BYTES[self.dtype]
        short = (self.draw.choice([2, 3, 3, 4, 5, 8]),) if self.draw.random() < 0.3 else ()
        shape = (
            random_shape(self.draw, elements / math.prod(short), self.draw.randint(2 - len(short), 3)) + short
        )
        kind = self.draw.random()
        if kind < 0.15:
            return self.all_pairs(elements)
        if kind < 0.3 and len(shape) > 1:
            table = self.tensor((self.draw.choice([shape[0], shape[0] // 8 + 2]), *shape[1:]))
            return self.let(f"{table}[{self.tensor(shape[:1], 'i64')}]", shape)
        if kind < 0.4:
            return self.let(f"cast({self.tensor(shape, 'u8')}, f32) / 255", shape)
        return Value(self.tensor(shape), shape)

    def all_pairs(self, elements: float) -> Value:
        k = self.draw.choice([2, 3, 7, 16, 64, 100])
        m = round(math.sqrt(4 * elements / k) * self.draw.choice([1, 1, 8]))
        n = round(4 * elements / k / m)
        a, b = f"{self.tensor((m, k))}[:, None, :]", f"{self.tensor((n, k))}[None, :, :]"
        term = self.draw.choice(["abs({} - {})", "({} - {}) ** 2", "{} + {}", "{} * {}"]).format(a, b)
        return self.let(f"{self.draw.choice(['sum', 'sum', 'min'])}({term}, -1)", (m, n))

    # Operations.

    def function(self, x: Value) -> Value:
        forms = [
            "tanh({0})",
            "silu({0})",
            "{0} * {0}",
            "abs({0})",
            "sqrt(abs({0}) + 1)",
            "relu({0}) + s",
            "{0} / s",
            "exp(-abs({0}))",
        ]
        form = self.draw.choice(forms)
        if form.endswith(" s"):
            self.scalars["s"] = 1.7
        return self.let(form.format(x.name), x.shape)

    def operand(self, x: Value) -> Value:
        kept = self.axis_of(x)
        vector = tuple(extent if axis == kept else 1 for axis, extent in enumerate(x.shape))
        kind = self.draw.random()
        if kind < 0.1 and len(x.shape) == 2:
            other = self.tensor(x.shape[::-1]) + ".T"
        else:
            other = self.tensor(x.shape if kind < 0.4 else vector)
        form = self.draw.choice(["{} + {}", "{} * {}", "{} - {}", "maximum({}, {})"])
        return self.let(form.format(x.name, other), x.shape)

    def mask(self, x: Value) -> Value:
        count = x.shape[-1]
        return self.let(f"where(arange({count}) < {count * 2 // 3 + 1}, {x.name}, 0.5)", x.shape)

    def slices(self, x: Value) -> Value:
        axis = self.axis_of(x)
        extent = x.shape[axis]
        even = extent // 2 * 2
        first, second, count = self.draw.choice(
            [
                ("1:", ":-1", extent - 1),
                (f"0:{even}:2", f"1:{even}:2", extent // 2),
                (f":{extent // 2}", f"{extent // 2}:{even}", extent // 2),
            ]
        )
        text = f"{x.name}[{_index(axis, first)}] {self.draw.choice('-*')} {x.name}[{_index(axis, second)}]"
        return self.let(text, _with_extent(x.shape, axis, count))

    def layout(self, x: Value) -> Value:
        axis = self.axis_of(x)
        factors = [
            factor for factor in (2, 3, 4, 8, 32) if x.shape[axis] % factor == 0 and x.shape[axis] > factor
        ]
        if factors and len(x.shape) < 4 and self.draw.random() < 0.6:
            factor = self.draw.choice(factors)
            shape = _with_extent(x.shape, axis, x.shape[axis] // factor, factor)
            return self.let(f"reshape({x.name}, {shape})", shape)
        order = tuple(self.draw.sample(range(len(x.shape)), len(x.shape)))
        return self.let(f"permute({x.name}, {order})", tuple(x.shape[axis] for axis in order))

    def reduction(self, x: Value) -> Value:
        """It goes on with the result, with the value less the result, or with the value as it was."""
        axis = self.axis_of(x)
        # A long sum would overflow an f16.
        reducers = ["mean", "max", "min", "var", "logsumexp"] + (
            ["sum", "sum"] if self.dtype != "f16" else ["mean"]
        )
        call = f"{self.draw.choice(reducers)}({x.name}, {axis}"
        use = self.draw.random()
        if use < 0.3:
            return self.let(f"{x.name} - {call}, keepdims=True)", x.shape)
        is_aside = use < 0.6 or x.size // x.shape[axis] < FEWEST_ELEMENTS
        result = self.let(call + ")", _with_extent(x.shape, axis), is_output=is_aside)
        return x if is_aside else result

    def write(self) -> str:
        value = self.start()
        count = self.draw.randint(2, 8) - len(self.statements)
        reductions = min(self.draw.choice([1, 1, 2, 2, 3]), count)
        others: list[Callable[[Value], Value]] = [
            self.function,
            self.function,
            self.operand,
            self.operand,
            self.mask,
            self.slices,
            self.layout,
        ]
        operations = [self.reduction] * reductions + self.draw.choices(others, k=count - reductions)
        self.draw.shuffle(operations)
        for operation in operations:
            if value.size >= FEWEST_ELEMENTS:
                value = operation(value)
        if not self.statements[-1].startswith("y"):
            # Arithmetic, since a peer would return a view without doing anything.
            narrows = self.dtype == "f32" and self.draw.random() < 0.3
            self.let(
                f"cast({value.name} * 2, bf16)" if narrows else f"{value.name} * 2",
                value.shape,
                is_output=True,
            )
        return "; ".join(self.statements)


def program_sweep_rows(seed: int = SEED) -> list[Row]:
    draw = random.Random(seed)
    rows: list[Row] = []
    while len(rows) < CASES:
        author = Author(draw)
        program = author.write()
        if (
            sum(math.prod(shape) * ITEM_BYTES[dtype] for dtype, shape in author.tensors.values())
            <= MOST_BYTES
        ):
            rows.append(Row(f"{PROGRAM_SWEEP}/{len(rows)}", program, author.tensors, author.scalars, None))
    return rows
