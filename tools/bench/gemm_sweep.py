"""The family `gemm-sweep`: seeded random products of halves."""

import math
import random

from bench.workloads import GEMM_SWEEP, SEED, Row

CASES = 150
LONGEST = 60_000
MOST_TERMS = 1e12
MOST_ELEMENTS = 2.5e8  # Of the operands and the result together.


def _extent(draw: random.Random, is_round: bool) -> int:
    extent = round(math.pow(LONGEST, draw.random()))
    return extent // 8 * 8 if is_round and extent >= 8 else extent


def _row(draw: random.Random, number: int) -> Row:
    is_round = draw.random() < 0.85
    m, n, k = (_extent(draw, is_round) for _ in range(3))
    batch = (round(2 ** draw.uniform(1, 7)),) if draw.random() < 0.15 else ()
    count = math.prod(batch)
    if count * m * n * k > MOST_TERMS or count * (m * k + k * n + m * n) > MOST_ELEMENTS:
        return _row(draw, number)
    dtype = draw.choice(["bf16", "bf16", "f16"])
    terms, tensors = [], {}
    for name, shape in (("a", (m, k)), ("b", (k, n))):
        is_transposed = draw.random() < 0.5
        terms.append((f"permute({name}, (0, 2, 1))" if batch else f"{name}.T") if is_transposed else name)
        tensors[name] = dtype, batch + (shape[::-1] if is_transposed else shape)
    return Row(f"{GEMM_SWEEP}/{number}", f"c = {' @ '.join(terms)}", tensors, {}, None)


def gemm_sweep_rows(seed: int = SEED) -> list[Row]:
    draw = random.Random(seed)
    return [_row(draw, number) for number in range(CASES)]
