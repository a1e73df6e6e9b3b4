"""Random programs, dtypes, shapes, strides and offsets, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

import kiln
from oracle import COMPUTED, NOT_IN_NUMPY, STORED, as_stored
from random_programs import Program
from support import IS_FULL

# Hypothesis starts each run with its simplest programs, so a few long runs find more than many short ones.
SEEDS, PROGRAMS = (16, 250) if IS_FULL else (1, 150)
OPTIONS = [kiln.Options(candidate=candidate) for candidate in (0, 0, 1, 4, 99)]
OPTIONS += [kiln.Options(candidate=candidate, batch_invariant=True) for candidate in (0, 99)]


def as_downloaded(data, dtype):
    stored = as_stored(data, dtype)
    return stored.astype(np.float32) if dtype in NOT_IN_NUMPY else stored


def check_output(tensor, value):
    assert (tensor.dtype, tensor.shape) == (value.dtype, value.data.shape)
    actual, expected = tensor.numpy(), as_downloaded(value.data, value.dtype)
    if value.slack is not None:
        limits = ml_dtypes.finfo(STORED[value.dtype])
        bound = value.slack + float(limits.eps) * np.abs(value.data) + float(limits.smallest_subnormal)
        # Where finite terms may overflow on the way, their order decides.
        is_open = np.isinf(value.slack) & np.isfinite(value.data)
        is_close = np.isfinite(value.data) & (
            np.abs(actual.astype(COMPUTED[value.dtype]) - value.data) <= bound
        )
        actual = np.where(is_close | is_open, expected, actual)
    np.testing.assert_array_equal(actual, expected, strict=True)


def check_program(program, options):
    text = "\n".join(program.statements)
    buffers = {buffer: kiln.asarray(buffer.initial) for buffer in program.buffers}
    arguments = {name: tensor.view_of(buffers[tensor.buffer]) for name, tensor in program.tensors.items()}
    note(text)
    note({name: (tensor, tensor.strides) for name, tensor in arguments.items()})
    for name, constant in program.constants.items():
        arguments[name] = kiln.asarray(constant) if isinstance(constant, np.ndarray) else constant

    result = kiln.eval(text, options, **arguments)
    outputs = [result] if isinstance(result, kiln.Tensor) else result or []
    for tensor, value in zip(outputs, program.outputs, strict=True):
        check_output(tensor, value)
    # Whole buffers, so that a write beside a view shows too.
    for buffer, tensor in buffers.items():
        np.testing.assert_array_equal(
            tensor.numpy(),
            buffer.current.astype(np.float32) if buffer.dtype in NOT_IN_NUMPY else buffer.current,
            strict=True,
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("number", range(SEEDS))
def test_random_programs(number, is_emulated):
    @seed(number)
    @settings(max_examples=PROGRAMS, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(data):
        most_elements = 2000 if is_emulated else 200_000
        check_program(Program(data.draw, most_elements), data.draw(st.sampled_from(OPTIONS)))

    check()
