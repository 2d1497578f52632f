"""The compound operations, which old dumps and those from accelerators hold, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import pyxla

X = np.arange(24, dtype=np.float32).reshape(6, 4)
SIZES = np.int32([2, 0, 3])  # the last row is in no group

SCAN = """HloModule scan
step {
  row = f32[6] parameter(0)  total = f32[6] parameter(1)  new = f32[6] add(row, total)
  ROOT r = (f32[6], f32[6]) tuple(total, new)
}
ENTRY main {
  x = f32[6,4] parameter(0)  start = f32[6] parameter(1)
  ROOT r = (f32[6,4], f32[6]) scan(x, start), dimensions={1}, num_carries=1, to_apply=step, is_associative=true,
    is_reverse=false
}"""
RAGGED_ROWS = """HloModule rows
ENTRY main {
  x = f32[6,4] parameter(0)  w = f32[3,4,2] parameter(1)  sizes = s32[3] parameter(2)
  ROOT r = f32[6,2] ragged-dot(x, w, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1},
    lhs_ragged_dims={0}, rhs_group_dims={0}
}"""
RAGGED_SUMS = """HloModule sums
ENTRY main {
  x = f32[6,4] parameter(0)  sizes = s32[3] parameter(1)
  ROOT r = f32[3,4,4] ragged-dot(x, x, sizes), lhs_contracting_dims={0}, rhs_contracting_dims={0}, lhs_ragged_dims={0}
}"""
SCALED = """HloModule scaled
ENTRY main {
  x = f8e4m3fn[6,4] parameter(0)  y = bf16[4,6] parameter(1)  scales = f8e8m0fnu[6,2] parameter(2)
  one = bf16[] constant(1)
  ROOT r = f32[6,6] scaled-dot(x, y, scales, one), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""


def run(text, backend, *arguments):
    """The module goes through both of HLO's formats on the way."""
    module = pyxla.parse(pyxla.parse(pyxla.parse(text).to_proto()).to_text())
    return pyxla.compile(module, backend=backend)(*arguments)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(backend, reverse):
    step = -1 if reverse else 1
    before, total = run(SCAN.replace("false", str(reverse).lower()), backend, X, np.ones(6, np.float32))
    np.testing.assert_array_equal(before, 1 + X[:, ::step].cumsum(1)[:, ::step] - X, strict=True)
    np.testing.assert_array_equal(total, 1 + X.sum(1), strict=True)


def test_tuple_select(backend):
    text = """HloModule choice
    ENTRY main {
      p = pred[] parameter(0)  x = f32[2] parameter(1)  y = f32[2] negate(x)
      inner = (f32[2]) tuple(x)  other = (f32[2]) tuple(y)
      a = (f32[2], (f32[2])) tuple(y, inner)  b = (f32[2], (f32[2])) tuple(x, other)
      ROOT r = (f32[2], (f32[2])) tuple-select(p, a, b)
    }"""
    for condition, sign in (True, 1), (False, -1):
        first, (second,) = run(text, backend, np.bool_(condition), np.float32([1, 2]))
        assert (first.tolist(), second.tolist()) == ([-sign, -2 * sign], [sign, 2 * sign])


def test_ragged_rows_each_meet_their_own_matrix(backend):
    weights = X.reshape(3, 4, 2)
    expected = np.concatenate([X[:2] @ weights[0], X[2:5] @ weights[2], np.zeros((1, 2))])
    np.testing.assert_array_equal(run(RAGGED_ROWS, backend, X, weights, SIZES), expected)


def test_ragged_sums_stay_apart(backend):
    expected = [X[:2].T @ X[:2], np.zeros((4, 4)), X[2:5].T @ X[2:5]]
    np.testing.assert_array_equal(run(RAGGED_SUMS, backend, X, SIZES), expected)


def test_scaled_dot(backend):
    x, scales = X % 8, 2.0 ** np.arange(-6, 6).reshape(6, 2)
    arguments = x.astype(ml_dtypes.float8_e4m3fn), X.T.astype(ml_dtypes.bfloat16), scales.astype("float8_e8m0fnu")
    np.testing.assert_array_equal(run(SCALED, backend, *arguments), x * scales.repeat(2, 1) @ X.T)


def test_scales_that_are_not_blocks_are_refused_before_running(backend):
    module = pyxla.parse(SCALED.replace("fnu[6,2]", "fnu[6,3]"))
    with pytest.raises(pyxla.UnsupportedError, match="equal blocks"):
        pyxla.compile(module, backend=backend)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (SCAN, "num_carries=1", "num_carries=2", "must leave an input"),
        (SCAN, "dimensions={1}", "dimensions={0}", "parameter 0"),
        (RAGGED_ROWS, "s32[3]", "s32[2]", "does not fit the group sizes"),
        (RAGGED_ROWS, "s32[3]", "s32[5,3]", "do not fit dimension 0"),
        (RAGGED_SUMS, "lhs_ragged_dims={0}", "lhs_ragged_dims={}", "one ragged dimension"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(text, old, new, message):
    with pytest.raises(pyxla.VerifyError, match=message):
        pyxla.parse(text.replace(old, new))
