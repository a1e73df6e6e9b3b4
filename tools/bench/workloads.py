"""The benchmark's rows: a workload file whose ops are named, and each one call."""

import ast
import json
import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
OWN_WORKLOADS = Path(__file__).with_name("workloads.json")
SWEEP = "sweep"  # The family that sweep.py draws.
PROGRAM_SWEEP = "program-sweep"  # That of program_sweep.py.
GEMM_SWEEP = "gemm-sweep"  # And that of gemm_sweep.py.
SEED = 11  # Of those two.
ITEM_BYTES = {
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
    "u8": 1,
    "i32": 4,
    "i64": 8,
    "c64": 8,
}  # Of its dtypes.


@dataclass(frozen=True)
class Row:
    name: str
    program: str
    tensors: dict[str, tuple[str, tuple[int, ...]]]
    scalars: dict[str, int | float]
    fill: str | None  # How the argument `lengths` is drawn.
    offsets: dict[str, int] = field(default_factory=dict)  # Elements past an aligned address.

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]

    @property
    def is_drawn(self) -> bool:
        """Such rows are many, and get less time each."""
        return self.family in (SWEEP, PROGRAM_SWEEP, GEMM_SWEEP)

    @property
    def is_bare_product(self) -> bool:
        """On one, every library makes the same call to cuBLAS."""
        return self.family.startswith("gemm") and self.family not in (
            "gemm-fused",
            "gemm-grouped",
            "gemm-program",
        )

    @property
    def is_packed(self) -> bool:
        return self.family.startswith("gemm-packed")

    @property
    def is_attention(self) -> bool:
        return self.family.startswith("attention")

    @property
    def has_compiled_peer(self) -> bool:
        eager_only = (SWEEP, "gemm-grouped", "scan", "sort", "topk", "scatter", "histogram", "sample")
        return not (self.is_bare_product or self.is_attention) and self.family not in eager_only

    @property
    def has_one_right_result(self) -> bool:
        """Peers draw other random numbers, order ties in other ways, and add halves as halves."""
        return self.family not in ("random", "sample", "topk") and "halves" not in self.name

    @property
    def description(self) -> str:
        tensors = [
            f"{name}={dtype}[{','.join(map(str, shape))}]"
            + (f"+{self.offsets[name]}" if name in self.offsets else "")
            for name, (dtype, shape) in self.tensors.items()
        ]
        return f"`{self.program}` on {' '.join(tensors)}"

    @property
    def as_op(self) -> dict[str, Any]:
        """For a workload file."""
        arguments: dict[str, Any] = {}
        for name, (dtype, shape) in self.tensors.items():
            arguments[name] = {"dtype": dtype, "shape": shape}
            if name in self.offsets:
                arguments[name]["align"] = math.gcd(self.offsets[name] * ITEM_BYTES[dtype], 16)
        fill = {"fill": self.fill} if self.fill else {}
        return {"name": self.name, "program": self.program, "args": arguments | self.scalars} | fill

    @property
    def segment_rows(self) -> int:
        """What `lengths` adds up to. A row of attention says so in its name, as in 32x4096."""
        if self.is_attention:
            return math.prod(map(int, re.findall(r"\d+", self.name)[:2]))
        return int(self.scalars["rows"]) if "rows" in self.scalars else self.tensors["x"][1][0]

    @cached_property
    def lookups(self) -> dict[str, tuple[str, int]]:
        """For each index tensor, its table and the extent that it picks from."""
        found = {}
        for node in ast.walk(ast.parse(self.program)):
            if isinstance(node, ast.Subscript) and (table := ast.unparse(node.value)) in self.tensors:
                for axis, index in enumerate(map(ast.unparse, getattr(node.slice, "elts", [node.slice]))):
                    if index in self.tensors:
                        found[index] = table, self.tensors[table][1][axis]
        for table, index in re.findall(r"scatter_add\((\w+), (\w+),", self.program):
            found[index] = table, self.tensors[table][1][0]
        return found

    @cached_property
    def used_shares(self) -> dict[str, float]:
        """Of the arguments that need not be read or written whole."""
        shares = {
            table: min(math.prod(self.tensors[index][1]) / extent, 1)
            for index, (table, extent) in self.lookups.items()
        }
        if "unpack_segments(p," in self.program:
            shares["p"] = self.segment_rows / math.prod(self.tensors["p"][1][:2])
        if self.is_attention and self.fill:
            batch, _, keys, _ = self.tensors["k"][1]
            shares["k"] = shares["v"] = self.segment_rows / (batch * keys)
        return shares

    @cached_property
    def updated(self) -> list[str]:
        """Arguments that are both read and written whole."""
        return [
            ast.unparse(node.target)
            for node in ast.parse(self.program).body
            if isinstance(node, ast.AugAssign)
        ] + re.findall(r"(\w+) = scatter_add\(\1,", self.program)

    @cached_property
    def assigned(self) -> list[str]:
        """Outputs, and arguments that are written in place, in order."""
        statements = [
            node for node in ast.parse(self.program).body if isinstance(node, ast.Assign | ast.AugAssign)
        ]
        targets = [node.targets[0] if isinstance(node, ast.Assign) else node.target for node in statements]
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        names = [ast.unparse(part).partition("[")[0] for part in parts]
        return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def _read_row(op: dict[str, Any]) -> Row:
    if not {"name", "program", "args"} <= op.keys() <= {"name", "program", "args", "fill"}:
        raise ValueError(f"a row has a name, a program, args, maybe a fill, and nothing else: {op}")
    if not (isinstance(op["name"], str) and isinstance(op["program"], str) and isinstance(op["args"], dict)):
        raise ValueError(f"a row's name and program are strings, and its args an object: {op}")
    if op.get("fill") not in (None, "equal", "uniform", "skewed"):
        raise ValueError(f"{op['name']}: the fill is 'equal', 'uniform' or 'skewed'")
    tensors, scalars = {}, {}
    for name, given in op["args"].items():
        if isinstance(given, int | float):
            scalars[name] = given
        elif match := re.fullmatch(r"(\w+)\[([\d, ]*)\]", str(given)):
            tensors[name] = match[1], tuple(map(int, re.findall(r"\d+", match[2])))
        else:
            raise ValueError(f"{op['name']}: '{name}' is neither a number nor like f16[8,128]")
    return Row(op["name"], op["program"], tensors, scalars, op.get("fill"))


def read_rows(path: Path) -> list[Row]:
    workload = json.loads(path.read_bytes())
    ops = workload.get("ops") if isinstance(workload, dict) else None
    if not isinstance(ops, list) or not all(isinstance(op, dict) for op in ops):
        raise ValueError('a workload is an object whose "ops" are a list of objects')
    return [_read_row(op) for op in ops]
