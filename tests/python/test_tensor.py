"""Kiln's own tensor, beside NumPy's."""

import copy
import operator

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

import kiln
from support import raises

A = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
B = np.array([[2, -1, 4], [8, 1, -2], [1, 4, 2]], np.float32)


def check_same(tensor, expected):
    np.testing.assert_array_equal(np.asarray(tensor), expected, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("source", [A, A.T[::-1], A[0, 0], A[:0]])
def test_numpy_arrays_go_there_and_back(source, dtype):
    check_same(kiln.asarray(source.astype(dtype)), source.astype(dtype))


def test_a_batch_of_matrices_is_transposed():
    batch = np.arange(24).reshape(2, 3, 4)
    check_same(kiln.asarray(batch).mT, batch.swapaxes(1, 2))


def test_asarray_converts():
    check_same(kiln.asarray([[1, 2]], "f16"), np.array([[1, 2]], np.float16))
    check_same(kiln.asarray(A.astype(">f4")), A)
    check_same(kiln.asarray(kiln.asarray(A), np.int16), A.astype(np.int16))
    check_same(kiln.asarray([1000.0, np.nan], "u8"), np.array([255, 0], np.uint8))
    check_same(kiln.asarray(np.array([7], np.uint32), "i64"), np.array([7]))
    assert kiln.asarray(True).dtype == "bool"
    with raises("dtype", "unknown dtype 'float128'"):
        kiln.asarray(np.zeros(1, np.longdouble))
    with pytest.raises(OverflowError):
        kiln.asarray([300], "u8")


@pytest.mark.parametrize("value", [np.float32(1.01), np.array([1.01, -3e30], np.float32)])
def test_bf16_comes_back_as_float32(value):
    rounded = value.astype(ml_dtypes.bfloat16)
    for tensor in (kiln.asarray(value, "bf16"), kiln.asarray(rounded)):
        assert tensor.dtype == "bf16"
        check_same(tensor, rounded.astype(np.float32))


def test_it_describes_itself():
    tensor = kiln.empty((2, 3), np.float16).T
    assert (tensor.dtype, tensor.shape, tensor.strides, tensor.size, len(tensor)) == (
        "f16",
        (3, 2),
        (1, 3),
        6,
        3,
    )
    assert repr(tensor) == "<kiln.Tensor f16[3,2] on GPU 0>"
    with raises("shape", "cannot be viewed"):
        tensor.reshape(-1)
    with raises("shape", "negative"):
        kiln.empty(-1)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "matmul"])
def test_operators(name):
    plain, in_place = getattr(operator, name), getattr(operator, "i" + name)
    a, b = kiln.asarray(A), kiln.asarray(B)
    check_same(plain(a, b), plain(A, B))
    view = a[...]
    assert in_place(view, b) is view
    check_same(a, plain(A, B))


@pytest.mark.parametrize("name", ["pow", "and", "or", "xor", "lshift", "rshift"])
def test_integer_operators(name):
    plain, in_place = (getattr(operator, f"__{prefix}{name}__") for prefix in ("", "i"))
    values = np.array([1, 2, 6])
    x = kiln.asarray(values)
    check_same(plain(5, x), plain(5, values))
    assert in_place(x, 3) is x
    check_same(x, plain(values, 3))


def test_comparisons_and_signs():
    values = np.array([-1, 2, 6])
    x = kiln.asarray(values)
    for compare in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
        check_same(compare(2, x), compare(2, values))
    for unary in (abs, operator.pos, operator.invert):
        check_same(unary(x), unary(values))


def test_numbers_on_either_side():
    a = kiln.asarray(A)
    check_same(2 - a, 2 - A)
    check_same(np.float32(2) - a, 2 - A)
    check_same(-a, -A)
    with pytest.raises(TypeError, match="unsupported operand"):
        a + "1"
    with raises("argument", "CPU"):
        A + a


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(basic_indices((3, 4, 2), allow_newaxis=True))
def test_indexing(index):
    source = np.arange(24, dtype=np.int32).reshape(3, 4, 2)
    check_same(kiln.asarray(source)[index], np.asarray(source[index]))


@pytest.mark.parametrize("index", [slice(-9, None, -1), slice(10**30, None, -2), slice(1, 9, 10**30)])
def test_slices_beyond_the_ends(index):
    check_same(kiln.asarray(A)[index], A[index])


@pytest.mark.parametrize("index", [3, -4, (0, 0, 0), (..., ...), True, [0], 0.5, np.array([0])])
def test_bad_indices(index):
    with pytest.raises(IndexError):
        kiln.asarray(A)[index]


def test_assigning_to_a_slice_reads_first():
    x = kiln.asarray(np.arange(5))
    x[1:] = x[:-1]
    x[0] = 7
    x[-1] += 10
    assert [int(element) for element in x] == [7, 0, 1, 2, 13]


def test_python_s_defaults_give_no_wrong_answer():
    assert not kiln.asarray([0])
    assert complex(kiln.asarray(1j)) == 1j
    x = kiln.asarray(A)
    assert x not in [None, "x"]
    for duplicate in (copy.copy(x), copy.deepcopy(x), x.copy()):
        duplicate += 1
    check_same(x, A)
    assert float(kiln.asarray(0.5)) == 0.5
    with pytest.raises(ValueError, match="9 elements"):
        bool(kiln.asarray(A))
    assert kiln.asarray(0) == 0
    assert x in {x}
