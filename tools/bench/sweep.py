"""The family `sweep`: seeded random programs, shapes, axes, permutations and dtypes."""

import math
import random
import re

from bench.workloads import ITEM_BYTES, SWEEP, Row

SEED = 0
CASES = 200
LEAST_BYTES, MOST_BYTES = 8e6, 500e6

FLOATS = ["f16", "bf16", "f32", "f16", "bf16", "f32", "f64"]


def random_shape(draw: random.Random, elements: float, rank: int) -> tuple[int, ...]:
    """Extents share the elements at random, so some are thin. In half the shapes they are any number."""
    shares = [draw.expovariate(1) for _ in range(rank)]
    is_round = draw.random() < 0.5
    shape: list[int] = []
    for share in sorted(shares)[:-1]:
        extent = max(2, round(elements ** (share / sum(shares))))
        shape.append(extent // 8 * 8 if is_round and extent >= 8 else extent)
    last = math.ceil(elements / math.prod(shape))
    shape.append(math.ceil(last / 8) * 8 if is_round else last)
    draw.shuffle(shape)
    return tuple(shape)


def _row(draw: random.Random, number: int) -> Row:
    kind = ["reduce", "map", "layout", "reduce", "row"][number % 5]
    dtype = draw.choice(FLOATS if kind in ("reduce", "row") else [*FLOATS, "u8", "i32", "c64"])
    rank = draw.randint(1 if kind == "map" else 2, 4)
    axes = tuple(sorted(draw.sample(range(rank), draw.randint(1, max(rank - 1, 1)))))
    order = list(range(rank))
    while rank > 1 and order == sorted(order):
        draw.shuffle(order)

    reducer = draw.choice(["sum", "sum", "mean", "max", "argmax", "var"])
    if reducer == "argmax":
        axes = axes[:1]
    programs = {
        "reduce": [f"z = {reducer}(x, {axes if len(axes) > 1 else axes[0]})"] * 6
        + [f"z = sum(x * y, {axes})"],
        "map": ["z = x + y", "z = x * v + y", "z = x + v", "x += y"],
        "layout": [f"z = permute(x, {tuple(order)})"] * 3 + [f"z = permute(x, {tuple(order)}) + p"],
        "row": ["z = softmax(x, -1)", "z = rms_norm(x, eps=1e-5)", f"z = softmax(x, {axes[0]})"],
    }
    program = draw.choice(programs[kind])
    names = set(re.findall(r"\w+", program))
    whole_tensors = len(names & {"x", "y", "p"}) + (kind != "reduce")
    size = LEAST_BYTES * (MOST_BYTES / LEAST_BYTES) ** draw.random()
    shape = random_shape(draw, size / whole_tensors / ITEM_BYTES[dtype], rank)
    shapes = {
        "x": shape,
        "y": shape,
        "v": tuple(extent if axis in axes else 1 for axis, extent in enumerate(shape)),
        "p": tuple(shape[axis] for axis in order),
    }
    tensors = {name: (dtype, shapes[name]) for name in shapes if name in names}

    read = sum(math.prod(shapes[name]) for name in tensors)
    written = math.prod(shape) // (math.prod(shapes["v"]) if kind == "reduce" else 1)
    if read * ITEM_BYTES[dtype] + written * (8 if "argmax" in names else ITEM_BYTES[dtype]) > MOST_BYTES:
        return _row(draw, number)
    offsets = {name: draw.randint(1, 7) for name in tensors if draw.random() < 0.2}
    return Row(f"{SWEEP}/{number}-{kind}", program, tensors, {}, None, offsets)


def sweep_rows() -> list[Row]:
    draw = random.Random(SEED)
    return [_row(draw, number) for number in range(CASES)]
