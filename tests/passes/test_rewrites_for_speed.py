"""Rewrites that exist only for speed or memory give what XLA gives, and do what they are for."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from built_programs import optimize
from jax import lax

import pyxla
from pyxla.ir import ops


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def check(fn, *args):
    """The optimized module's instructions, once its results are found equal to XLA's."""
    fast = pyxla.jit(fn)
    for found, wanted in zip(jax.tree.leaves(fast(*args)), jax.tree.leaves(jax.jit(fn)(*args)), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4 * np.abs(wanted).mean())
    return [each for body in optimize(fast.lower(*args)).computations for each in body.instructions]


def of_kind(instructions, kind):
    return [each for each in instructions if isinstance(each.op, kind)]


@pytest.mark.parametrize(("transposed_only", "transposes"), [(True, 0), (False, 1)])
def test_a_dot_is_computed_once_in_the_order_that_it_is_read(transposed_only, transposes):
    def fn(a, b):
        product = a @ b
        return product.T if transposed_only else product + product.T

    found = check(fn, normal(9, 7), normal(7, 9))
    assert (len(of_kind(found, ops.Dot)), len(of_kind(found, ops.Transpose))) == (1, transposes)


@pytest.mark.parametrize(
    ("size", "dilation", "padding", "order"),
    [
        (3, (2, 2), (1, 2), "NHWC"),
        (4, (2, 3), (0, -1), "NCHW"),
        (2, (4, 1), (5, 5), "NHWC"),
        (5, (3, 2), (-2, 3), "NCHW"),
    ],
)
def test_a_transposed_convolution_does_not_multiply_zeros(size, dilation, padding, order):
    def fn(image, kernel):
        labels = order, "HWIO", order
        return lax.conv_general_dilated(image, kernel, (1, 1), [padding] * 2, dilation, dimension_numbers=labels)

    found = check(fn, normal(2, 12, 12, 12), normal(size, size, 12, 9))
    assert not any(each.interior for pad in of_kind(found, ops.Pad) for each in pad.op.padding)


def test_an_infinity_reaches_only_its_own_outputs_of_a_transposed_convolution():
    image, kernel = normal(2, 12, 12, 12), np.abs(normal(3, 5, 12, 9))
    image[1, 5, 6, 7] = np.inf
    fn = functools.partial(lax.conv_transpose, strides=(2, 3), padding="SAME")
    found, wanted = pyxla.jit(fn)(image, kernel), jax.jit(fn)(image, kernel)
    assert np.isinf(wanted).sum() == kernel[:, :, 0].size
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32])
@pytest.mark.parametrize(
    ("pick", "indices"),
    [
        (lambda grid, y, x: grid.at[y, x].get(mode="clip"), 1),
        (lambda grid, y, x: grid.at[:, x, y].get(mode="fill", fill_value=7), 1),
        (lambda grid, y, x: grid.transpose(2, 0, 1)[:, y, x], 1),
        (lambda grid, y, x: jax.vmap(lambda plane, x: plane[y, x])(grid[:2] + 1, jnp.stack([x, y])), 1),
        (lambda grid, y, x: grid[y, :, x], 2),
    ],
)
def test_a_gather_of_many_points_gets_one_index_where_its_axes_are_neighbours(pick, indices, dtype):
    y, x = np.random.default_rng(0).integers(-40, 120, (2, 300)).astype(dtype)
    (gather,) = of_kind(check(pick, normal(30, 100, 20), y, x), ops.Gather)
    assert len(gather.op.start_index_map) == indices


def test_an_index_that_was_clipped_is_not_tested_again():
    found = check(lambda x, i: jnp.take(x, jnp.clip(i, 0, 9) * 2 + 1), normal(20), np.arange(-5, 15, dtype=np.int32))
    assert not of_kind(found, ops.Compare) and not of_kind(found, ops.Select)


def test_convolutions_and_their_gradients_get_their_features_last():
    def loss(kernel, image):
        return jnp.sum(jnp.tanh(lax.conv(image, kernel, (1, 1), "SAME")))

    found = check(jax.grad(loss, (0, 1)), normal(10, 9, 3, 3) / 9, normal(2, 9, 14, 15))
    assert [each.op.dimensions.output_feature for each in of_kind(found, ops.Convolution)] == [3, 3, 3]


def test_a_loop_reads_a_large_slice_of_an_argument_in_place():
    def fn(stack, x):
        weights = stack[1]
        return lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ weights), x)

    args = normal(2, 600, 600) / 25, normal(600)
    check(fn, *args)
    assert pyxla.plan(pyxla.jit(fn).lower(*args), optimize=True).memory_analysis().temp_size_in_bytes < 10_000


@pytest.mark.parametrize("rows", [1, 3, 9])
def test_few_rows_times_a_matrix_that_no_cache_holds(rows):
    check(lambda x, w: jnp.tanh(x @ w), normal(rows, 523) / 25, normal(523, 1100))


@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, -1.5, 3.0, -4.0])
def test_small_powers_keep_the_special_cases_of_pow(exponent):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2, 2, 1e-5, 1e5], np.float32)
    with np.errstate(all="ignore"):
        wanted = np.array([np.power(each, np.array([exponent, 0]))[0] for each in x], np.float32)
    found = pyxla.jit(lambda x: x**exponent)(x)
    np.testing.assert_allclose(found, wanted, rtol=4e-7)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


def test_the_rounds_of_a_random_generator_are_written_out():
    found = check(lambda key: jax.random.uniform(key, (100,)), np.array([1, 2], np.uint32))
    assert not of_kind(found, ops.While)


@pytest.mark.parametrize(("extreme", "position"), [(jnp.max, jnp.argmax), (jnp.min, jnp.argmin)])
def test_a_position_is_found_from_its_extreme(extreme, position):
    tiny = np.finfo(np.float32).tiny
    choices = np.array(
        [-np.inf, np.inf, np.nan, 0.0, -0.0, tiny, -tiny, 1, np.nextafter(np.float32(1), 2), -1], np.float32
    )
    rng = np.random.default_rng(0)
    x = np.stack([rng.choice(rng.choice(choices, 1 + row % 3), 7) for row in range(900)])

    def fn(x):
        return position(x, axis=1), extreme(x, axis=1)

    np.testing.assert_array_equal(pyxla.jit(fn)(x)[0], jax.jit(fn)(x)[0])
    assert not any(each.shape.is_tuple for each in of_kind(check(fn, normal(9, 7)), ops.Reduce))


@pytest.mark.parametrize(
    ("first", "limit", "row", "is_cleared"),
    [
        (0, 30, lambda i: i, False),
        (0, 30, lambda i: 29 - i, False),
        (1, 30, lambda i: i, True),
        (0, 30, lambda i: i + 1, True),
    ],
)
def test_an_output_is_cleared_unless_the_loop_fills_it(first, limit, row, is_cleared):
    def fn(x):
        def step(i, rows):
            return lax.dynamic_update_slice(rows, x * i, (row(i), 0))

        return lax.fori_loop(first, limit, step, jnp.full((30, 5), 7.0))

    assert any(each.op == ops.CustomCall("AllocateBuffer") for each in check(fn, normal(1, 5))) != is_cleared


@pytest.mark.parametrize("fields", [2, 3, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.bool_])
def test_short_rows_are_put_together_from_their_fields(fields, dtype):
    def fn(x):
        parts = [jnp.zeros_like(x), *(jnp.abs(x) * (9 * n) - 1 for n in range(1, fields))]
        return jnp.stack([jnp.maximum(each, 0).astype(dtype) for each in parts], axis=-1)

    x = np.round(normal(203) * 4) / 4
    np.testing.assert_array_equal(pyxla.jit(fn)(x), jax.jit(fn)(x))


def test_state_that_nobody_reads_leaves_nested_loops_and_branches():
    def inner(state):
        i, x, unread = state
        x, unread = lax.cond(i % 2 == 0, lambda: (x * 1.5, jnp.sin(unread)), lambda: (x - 1, unread + x))
        return i + 1, x, unread

    def outer(state):
        steps, x, relayed, unread = state  # the result needs `relayed` only by way of the next step
        _, y, unread = lax.while_loop(lambda s: s[0] < steps, inner, (0, x, unread))
        return steps + 1, relayed, jnp.cos(y), unread

    found = check(lambda x: lax.while_loop(lambda s: s[0] < 5, outer, (0, x, -x, x))[1], normal(7))
    assert {"sine", "cosine"} & {each.opcode for each in found} == {"cosine"}


def test_state_that_only_an_effect_reads_stays():
    seen = []

    def step(state):
        i, total = state
        lax.cond(i == 3, lambda: jax.debug.callback(lambda x: seen.append(float(x)), total), lambda: None)
        return i + 1, total * 2

    pyxla.jit(lambda x: (lax.while_loop(lambda s: s[0] < 5, step, (0, x)), x)[1])(np.float32(1))
    assert seen == [8]


@pytest.mark.parametrize("entries", [90_000, 90_001])
def test_a_sparse_product_stores_no_terms_and_drops_what_lies_outside(entries):
    def fn(values, rows, columns, x):
        terms = values * x.at[columns].get(mode="fill", fill_value=2, wrap_negative_indices=False)
        return jnp.zeros_like(x).at[rows].add(terms, mode="drop", wrap_negative_indices=False)

    rows, columns = np.random.default_rng(0).integers(-500, 20_500, (2, entries), np.int32)
    found = of_kind(check(fn, normal(entries), rows, columns, normal(20_000)), ops.Fusion)
    assert all(each.shape.byte_size < entries * 4 for each in found)


def test_a_matmul_under_a_triangular_mask_keeps_all_that_shows():
    def fn(a, b):
        rows, columns = jnp.indices((130, 200))
        return jnp.tril(a @ b, 17), jnp.where(rows < columns - 5, (a + 1) @ b, -1), jnp.triu((a - 1) @ b)

    check(fn, normal(130, 300), normal(300, 200))


def test_a_sum_with_its_bias_is_stored_in_the_place_of_the_sum():
    def fn(x, w, bias):
        y = x @ w - bias
        return jnp.sort(y * 2), jnp.sort(jnp.tanh(y).T)

    found = check(fn, normal(20, 30), normal(30, 40), normal(40))
    assert sum(each.opcode == "subtract" and each.shape.dimensions == (20, 40) for each in found) == 1


def test_a_large_transposed_solve():
    solve = functools.partial(jax.scipy.linalg.solve_triangular, lower=True, trans=1)
    check(solve, normal(1030, 1030) / 100 + np.eye(1030, dtype=np.float32), normal(1030, 1100))


def test_transforms_along_a_middle_axis_take_columns():
    found = check(lambda x: jnp.fft.irfft(jnp.fft.rfft(x, axis=1)[:, :5] * 2, 32, axis=1), normal(3, 32, 16))
    assert [each.op.config for each in of_kind(found, ops.CustomCall)] == ["{rows = 0}"] * 2


def test_softplus_keeps_its_special_values():
    x = np.float32([0, -0.0, 1, -30, 50, 800, -800, np.inf, -np.inf, np.nan] * 5)
    np.testing.assert_allclose(pyxla.jit(jax.nn.softplus)(x), jax.nn.softplus(x), rtol=1e-6)
