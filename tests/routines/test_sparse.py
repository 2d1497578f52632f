"""A CSR matrix times a dense one."""

import numpy as np
import pytest
from jax.experimental import sparse

import pyxla


def test_dense_matrices_of_any_width(form):
    a = form.normal(131, 23) * (form.random.random((131, 23)) < 0.3)
    a[[0, 64, 130]] = 0
    dense = [form.normal(23, *rest) for rest in [(), (2,), (3,), (16,), (35,), (117,)]]
    csr = sparse.BCSR.fromdense(a, nse=1200)
    parts = [np.asarray(each) for each in (csr.data, csr.indices, csr.indptr)]
    products = form.run(lambda parts, dense: [sparse.BCSR(parts, shape=a.shape) @ x for x in dense], parts, dense)
    for product, x in zip(products, dense, strict=True):
        form.close(product, a @ x)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
@pytest.mark.parametrize(("dtype", "index"), [("f32", "s32"), ("s32", "s64"), ("s64", "s32")])
def test_indices_out_of_range_read_nothing_outside_the_arrays(backend, dtype, index):
    module = pyxla.parse(f"""
        HloModule product
        ENTRY main {{
          values = {dtype}[4] constant({{1, -2, 3, 4}})
          starts = {index}[4] constant({{0, 2, 1, 2000000000}})
          columns = {index}[4] constant({{0, 1, 2000000000, 0}})
          dense = {dtype}[2,2] parameter(0)
          ROOT y = {dtype}[3,2] custom-call(values, starts, columns, dense),
            custom_call_target="cpu_csr_sparse_dense_ffi"
        }}""")
    dense = np.array([[1, 2], [10, 20]], pyxla.ElementType[dtype.upper()].dtype)
    np.testing.assert_array_equal(pyxla.compile(module, backend=backend)(dense), [[-19, -38], [0, 0], [14, 28]])


def test_threads_share_the_rows():
    random = np.random.default_rng(0)
    a, x = random.normal(size=(1000, 200)) * (random.random((1000, 200)) < 0.2), random.normal(size=(200, 19))
    one, three = (pyxla.jit(lambda a, x: a @ x, threads=n)(sparse.BCSR.fromdense(a), x) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    np.testing.assert_allclose(one, a @ x, atol=1e-12)
