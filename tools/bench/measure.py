"""Checks and times rows."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import torch

import kiln
from bench import data, host, peers, timing
from bench.workloads import PROGRAM_SWEEP, Row

LAUNCH_FLOOR_US = 1.5
PEER_ALLOWANCE = 16  # Eager peers round between operations, and some add in halves.


class WrongResultError(Exception):
    pass


def prepare(row: Row, **options: Any) -> kiln.Operation:
    specs = {
        name: kiln.Spec(
            dtype, shape, align=math.gcd(16, row.offsets.get(name, 0) * data.DTYPES[dtype].itemsize)
        )
        for name, (dtype, shape) in row.tensors.items()
    }
    return kiln.prepare(row.program, kiln.Options(**options), **specs, **row.scalars)


class Trial:
    """A row's data, and the contenders that have given the right result on it."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.round_us = timing.SWEEP_ROUND_US if row.is_drawn else timing.ROUND_US
        self.outputs = prepare(row).outputs
        torch.manual_seed(0)
        self.checked_inputs = data.inputs_of(row)
        widened = {name: data.widened(value) for name, value in self.checked_inputs.items()}
        if row.family == PROGRAM_SWEEP:
            # Its bytes are only ever cast to f32, which would leave the reference in single precision.
            widened |= {
                name: widened[name].double() for name, (dtype, _) in row.tensors.items() if dtype == "u8"
            }
        self.references = peers.reference_of(row)(**widened)
        self.bytes = sum(
            round(value.nbytes * row.used_shares.get(name, 1))
            for name, value in (self.checked_inputs | self._new_outputs()).items()
            if torch.is_tensor(value)
        )
        self.bytes += sum(self.checked_inputs[name].nbytes for name in row.updated)
        self.sets = [data.inputs_of(row) for _ in range(timing.set_count(self.bytes))]
        self.contenders: dict[str, timing.Contender] = {}
        self.relative_errors: dict[str, float] = {}

    def _new_outputs(self) -> dict[str, Any]:
        return {name: data.poisoned(spec.dtype, spec.shape) for name, spec in self.outputs.items()}

    def _fresh_inputs(self) -> dict[str, Any]:
        inputs = self.checked_inputs
        written = inputs.keys() & self.row.assigned
        return inputs | {name: data.copy_at(inputs[name], self.row.offsets.get(name, 0)) for name in written}

    def _check(self, name: str, results: Sequence[Any], allowance: float) -> None:
        if (error := data.error_of(self.row, results, self.references)) > allowance:
            raise WrongResultError(f"an element is off by {error:.3g} times the tolerance")
        if self.row.family in ("gemm-split", "attention-prefill"):
            self.relative_errors[name] = float(f"{data.relative_error(results[0], self.references[0]):.2g}")

    def _allowance(self) -> float:
        """A drawn program may cancel most of its bits. PyTorch in single precision shows how many."""
        if self.row.family != PROGRAM_SWEEP:
            return 1
        inputs = {
            name: value.float() if torch.is_tensor(value) and value.is_floating_point() else value
            for name, value in self._fresh_inputs().items()
        }
        dtypes = [data.DTYPES[self.outputs[name].dtype] for name in self.row.assigned]
        results = map(torch.Tensor.to, peers.reference_of(self.row)(**inputs), dtypes)
        error = data.error_of(self.row, list(results), self.references)
        # Rounding to the result's dtype explains an error of up to a half.
        return 1 if error <= 0.5 else min(4 * error, PEER_ALLOWANCE)

    def enter_kiln(self, name: str, operation: kiln.Operation) -> None:
        values = self._fresh_inputs() | self._new_outputs()
        operation.launch(**values)
        kiln.synchronize()
        self._check(name, [values[written] for written in self.row.assigned], self._allowance())
        sets = [inputs | self._new_outputs() for inputs in self.sets]
        self.contenders[name] = timing.Contender(operation.launch, sets, self.round_us)

    def enter_peer(self, name: str, function: peers.Function) -> None:
        results = function(**peers.arguments_for(name, self._fresh_inputs()))
        if self.row.has_one_right_result and name != "cub":
            self._check(name, [torch.from_dlpack(result) for result in results], PEER_ALLOWANCE)
        sets = [peers.arguments_for(name, inputs) for inputs in self.sets]
        self.contenders[name] = timing.Contender(function, sets, self.round_us)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _why_missing(row: Row) -> str | None:
    try:
        prepare(row)
    except kiln.Error as error:
        if error.code in ("syntax", "name", "dtype", "argument"):
            return _first_line(error)
    return None


def _measure(
    row: Row, operations: dict[str, kiln.Operation], functions: dict[str, peers.Function]
) -> dict[str, Any]:
    trial = Trial(row)
    for name, operation in operations.items():
        trial.enter_kiln(name, operation)
    left_out = {}
    for name, function in functions.items():
        try:
            trial.enter_peer(name, function)
        except Exception as error:
            left_out[name] = _first_line(error)
    times = timing.race(trial.contenders)
    result = {
        "name": row.name,
        "case": row.description if row.is_drawn else None,
        "kiln_us": times.pop("kiln"),
        "kiln_no_pdl_us": times.pop("kiln_no_pdl", None),
        "kiln_portable_us": times.pop("kiln_portable", None),
        "kiln_invariant_us": times.pop("kiln_invariant", None),
        "peers_us": times,
        "peers_left_out": left_out or None,
        "relative_errors": trial.relative_errors or None,
        "bytes": trial.bytes,
    }
    return {key: value for key, value in result.items() if value is not None}


@functools.cache
def _stream() -> Any:
    return torch.cuda.Stream()


@contextlib.contextmanager
def _alone(turn: contextlib.AbstractContextManager[Any]) -> Iterator[None]:
    """No other process has work on the GPU meanwhile, and this one has none afterwards."""
    with turn, torch.cuda.stream(_stream()), cupy.cuda.Stream.from_external(_stream()):
        try:
            yield
        finally:
            torch.cuda.synchronize()
            cupy.get_default_memory_pool().free_all_blocks()
            torch.cuda.empty_cache()


def outcome_of(row: Row, turn: contextlib.AbstractContextManager[Any]) -> tuple[str, dict[str, Any]]:
    """The list of the results in which the row belongs, and its entry there."""
    if (reason := _why_missing(row)) is not None:
        return "missing", {"name": row.name, "reason": reason}
    try:
        operations = {"kiln": prepare(row)}
        if not row.is_drawn:
            operations["kiln_no_pdl"] = prepare(row, dependent_launch=False)
        if row.family == "attention-prefill":
            operations["kiln_portable"] = prepare(row, portable=True)
        if row.family == "gemm-llama":
            operations["kiln_invariant"] = prepare(row, batch_invariant=True)
        functions = peers.peers_of(row)
        inputs = {}
        if row.has_compiled_peer:
            with _alone(turn):
                inputs = data.inputs_of(row)
            peers.compile_only(functions["compile"], inputs)
        with _alone(turn):
            inputs.clear()
            return "rows", _measure(row, operations, functions)
    except Exception as error:
        return "failed", {"name": row.name, "reason": _first_line(error)}


def completed(measured: dict[str, list[dict[str, Any]]], with_host: bool) -> dict[str, Any]:
    """With each row's floor, and what is measured of the machine."""
    with _alone(contextlib.nullcontext()):
        bandwidth = timing.copy_bytes_per_us()
        for row in measured["rows"]:
            row["floor_us"] = round(LAUNCH_FLOOR_US + row["bytes"] / bandwidth, 3)
        return {
            "device": torch.cuda.get_device_name(),
            "software": host.software(),
            "copy_bytes_per_us": round(bandwidth),
            **measured,
            "host": host.costs() if with_host else {},
        }
