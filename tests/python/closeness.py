"""Runs many expressions in one kernel, and compares results in ulps."""

import ml_dtypes
import numpy as np

import kiln
from oracle import STORED


def evaluate_each(expressions, **arrays):
    """A row for each expression, in their promoted dtype. A kernel for each would take long to compile."""
    rows = []
    tensors = {name: kiln.asarray(a) if isinstance(a, np.ndarray) else a for name, a in arrays.items()}
    # Each kernel computes all of its expressions for each of its rows.
    for start in range(0, len(expressions), 24):
        *group, text = expressions[start : start + 24]
        for row, expression in enumerate(group):
            text = f"where(row == {row}, {expression}, {text})"
        program = f"_used = {' + '.join(tensors)}; result = where(row >= 0, {text}, False)"
        row_numbers = kiln.asarray(np.arange(len(group) + 1, dtype=np.int8)[:, None])
        rows += list(kiln.eval(program, kiln.Options(candidate=99), row=row_numbers, **tensors).numpy())
    return rows


def find_misses(actual, precise, dtype, ulps, absolute=0):
    """Where `actual` is further than that from `precise`, once that is rounded to the dtype."""
    limits = ml_dtypes.finfo(STORED[dtype])
    precise = np.asarray(precise)
    expected = (precise.astype(np.float32) if limits.bits == 16 else precise).astype(STORED[dtype])
    actual, expected = (a.astype(np.complex128).astype(np.clongdouble) for a in (actual, expected))
    parts = [(part(actual), part(expected)) for part in (np.real, np.imag)]
    size = np.hypot(*(np.where(np.isfinite(wanted), wanted, 0) for _, wanted in parts))
    unit = np.ldexp(float(limits.eps), np.frexp(np.maximum(size, float(limits.smallest_normal)))[1] - 1)
    bound = (np.minimum(ulps, 1) if limits.bits == 16 else ulps) * unit + absolute
    misses = np.zeros(actual.shape, bool)
    for (got, wanted), (_, other) in zip(parts, parts[::-1], strict=True):
        # Beside a NaN, C leaves most signs open.
        got, wanted = (np.where(np.isnan(other), np.abs(a), a) for a in (got, wanted))
        # An error of an ulp takes the largest number to infinity.
        got = np.where(
            np.isinf(got) & np.isfinite(wanted), np.sign(got) * np.ldexp(np.longdouble(1), limits.maxexp), got
        )
        misses |= ~((got == wanted) | (np.isnan(got) & np.isnan(wanted)) | (np.abs(got - wanted) <= bound))
    return misses


def check_close(actual, precise, dtype, ulps, absolute=0):
    assert actual.shape == precise.shape
    misses = find_misses(actual, precise, dtype, ulps, absolute)
    assert not misses.any(), (
        f"at {np.argwhere(misses)[:5].tolist()}: {actual[misses][:5]}, not {precise[misses][:5]}"
    )
