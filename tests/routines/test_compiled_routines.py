"""The routines in programs that the `cpu` backend builds, and calls of them that a file spells out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse

import pyxla
from pyxla.expand import expand
from pyxla.ir import ops


def least_squares_and_spectra(a, b):
    spread = a.mT @ a + jnp.eye(a.shape[-1], dtype=a.dtype)
    x = jnp.linalg.solve(spread, a.mT @ b)
    spectrum = abs(jnp.fft.rfft2(a))
    return x, jnp.linalg.cholesky(spread), jnp.linalg.eigvalsh(spread), spectrum, jnp.cumsum(jnp.sort(b, 1), 1)


@pytest.mark.parametrize("shape", [(40, 12, 6), (1, 300, 40)])
def test_compiled_routines_agree_with_jax_on_any_number_of_threads(shape):
    random = np.random.default_rng(0)
    a, b = random.normal(size=shape), random.normal(size=(*shape[:2], 2))
    one, two = (pyxla.jit(least_squares_and_spectra, threads=threads)(a, b) for threads in (1, 2))
    np.testing.assert_equal(one, two)
    for ours, theirs in zip(one, jax.jit(least_squares_and_spectra)(a, b), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)


def test_threads_share_one_large_factorization_without_changing_a_bit():
    def factor(a):
        return jnp.linalg.cholesky(a @ a.T), jnp.linalg.solve(a, a[0]), jnp.linalg.eigh(a), jnp.linalg.svd(a)

    a = np.random.default_rng(0).normal(size=(270, 270))
    one, three = (jax.tree.leaves(pyxla.jit(factor, threads=threads)(a)) for threads in (1, 3))
    np.testing.assert_equal(one, three)
    for ours, theirs in zip(one, jax.tree.leaves(factor(a)), strict=True):
        np.testing.assert_allclose(abs(ours), abs(theirs), atol=1e-7)


@pytest.mark.parametrize("target", ["native", "portable"])
def test_the_sorting_network_with_the_machines_own_instructions(target):
    x = np.random.default_rng(0).integers(0, 2**32, (3, 700), np.uint32) | np.uint32([[0], [2**32 - 4], [2**32 - 1]])
    np.testing.assert_array_equal(pyxla.jit(jnp.argsort, target=target)(x), np.argsort(x, kind="stable"))


def test_tiny_systems_become_plain_arithmetic():
    module = expand(pyxla.jit(lambda a: jnp.linalg.solve(a, jnp.linalg.cholesky(a))).lower(np.eye(3)))
    assert not any(isinstance(each.op, ops.CustomCall) for part in module.computations for each in part.instructions)


def test_gradients_go_through_the_routines():
    def loss(a):
        values = jnp.linalg.svdvals(a).sum() + jnp.linalg.eigh(a)[0][0] + jnp.linalg.slogdet(a)[1]
        return values + jnp.linalg.qr(a)[1].sum() + abs(jnp.fft.rfft(a)).sum() + lax.top_k(a, 2)[0].sum()

    a = np.random.default_rng(0).normal(size=(6, 6))
    np.testing.assert_allclose(pyxla.jit(jax.grad(loss), backend="interpreter")(a), jax.jit(jax.grad(loss))(a))


def one_instruction(text, *shapes):
    parameters = "\n".join(
        f"{name} = {shape} parameter({i})" for i, (name, shape) in enumerate(zip("abcd", shapes, strict=False))
    )
    return pyxla.parse(f"HloModule one\nENTRY main {{\n{parameters}\nROOT result = {text}\n}}")


@pytest.mark.parametrize("n", [3, 7])
def test_the_cholesky_opcode_gives_an_upper_factor(backend, n):
    a = np.random.default_rng(0).normal(size=(n, 2 * n)).view(complex)
    a = a @ a.conj().T
    run = pyxla.compile(one_instruction(f"c128[{n},{n}] cholesky(a), lower=false", f"c128[{n},{n}]"), backend=backend)
    np.testing.assert_allclose(run(np.triu(a)), np.linalg.cholesky(a, upper=True))
    a[1, 2] = np.nan
    assert np.isnan(run(a)).all()


def test_a_transform_does_not_mind_its_operands_layout(backend):
    x = np.random.default_rng(0).normal(size=(4, 12)).view(complex)
    module = one_instruction("c128[4,6]{0,1} fft(a), fft_type=FFT, fft_length={6}", "c128[4,6]{0,1}")
    np.testing.assert_allclose(pyxla.compile(module, backend=backend)(x), np.fft.fft(x))


@pytest.mark.parametrize(
    ("result", "target", "config", "operands", "message"),
    [
        ("(f32[2,2], s32[])", "pyxla_cholesky", "", ["f32[9,9]"], r"gives \(f32\[9,9\]"),
        ("(f32[9,9], s32[])", "pyxla_cholesky", "", ["f32[9,8]"], "takes f32"),
        ("(s32[9])", "pyxla_smallest", "k = 9", ["u32[4]"], "cannot pick 9 of 4"),
        ("(f32[1,2,5,2])", "pyxla_rfft", "{rows = 1}", ["f32[1,2,8]", "f32[3]"], "do not fit"),
        ("(f32[9,9], s32[2], s32[])", "lapack_sgetrf_ffi", "", ["f32[9,9]"], "result 1 must be"),
        ("(f32[9,9], s32[])", "lapack_spotrf_ffi", "", ["f32[9,9]"], "must give `uplo`"),
        ("(s32[9,9], s32[9], s32[])", "lapack_sgetrf_ffi", "", ["s32[9,9]"], "not on s32"),
        ("(s32[9,9], s32[9], s32[])", "pyxla_lu", "", ["s32[9,9]"], "not on s32"),
        ("(f32[9,9], s32[])", "lapack_spotrf_ffi", "uplo = 65", ["f32[9,9]"], "one of the letters UL"),
        ("(f32[5], s32[5])", "TopK", "", ["f32[3]"], "k=5 exceeds"),
        ("f32[2]", "cpu_csr_sparse_dense_ffi", "", ["f32[3]"] * 4, "must be integers"),
    ],
)
def test_a_call_with_wrong_shapes_is_refused_before_any_c_runs(result, target, config, operands, message):
    text = f'{result} custom-call({", ".join("abcd"[: len(operands)])}), custom_call_target="{target}"'
    with pytest.raises(pyxla.Error, match=rf"%result \(line \d+\).*{message}"):
        pyxla.compile(one_instruction(f'{text}, backend_config="{{{config}}}"', *operands))


def test_a_row_too_long_to_sort_is_refused_by_its_place():
    with pytest.raises(pyxla.UnsupportedError, match=r"%result \(line \d+\).*too long to sort"):
        expand(one_instruction("(f32[9], s32[9]) topk(a), k=9", "f32[3000000000]"))


def test_a_tridiagonal_system_without_rows_is_solved(backend):
    text = '(f32[0], f32[0], f32[0], f32[0,2], s32[]) custom-call(a, b, c, d), custom_call_target="lapack_sgtsv_ffi"'
    run = pyxla.compile(one_instruction(text, "f32[0]", "f32[0]", "f32[0]", "f32[0,2]"), backend=backend)
    *_, x, status = run(*[np.zeros(0, np.float32)] * 3, np.zeros((0, 2), np.float32))
    assert (x.shape, status) == ((0, 2), 0)


@pytest.mark.parametrize("rest", [(), (3,)])
def test_a_sparse_matrix_with_empty_rows_and_padding_times_a_dense_one(backend, rest):
    random = np.random.default_rng(0)
    a, x = random.normal(size=(7, 9)) * (random.random((7, 9)) < 0.4), random.normal(size=(9, *rest))
    a[[0, 3, 4, 6]] = 0
    product = pyxla.jit(lambda a, x: a @ x, backend=backend)(sparse.BCSR.fromdense(a, nse=30), x)
    np.testing.assert_allclose(product, a @ x)
