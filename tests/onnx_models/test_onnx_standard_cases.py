"""The operator tests that come with the onnx package."""

import re
import warnings
from collections import Counter

import numpy as np
import pytest
from onnx_text import onnx, run

import pyxla

RANDOM = re.compile("bernoulli|random|multinomial|training_dropout")
REFUSALS = re.compile("depends on the data|ImageDecoder|must be one of gguf|disagree on the count|the opset 8")
PER_OPERATOR = 4


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


@pytest.fixture(scope="module")
def cases():
    """A few for each operator, of those on tensors of numbers."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        everything = collect_testcases(None)
    chosen, counts = [], Counter()
    for case in everything:
        graph = case.model.graph
        types = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
        is_plain = not types & {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} and not graph.node[0].domain
        if is_plain and len(graph.node) == 1 and not RANDOM.search(case.name):
            counts[graph.node[0].op_type] += 1
            chosen += [case] * (counts[graph.node[0].op_type] <= PER_OPERATOR)
    return chosen


def results_of(case, folder):
    """All inputs but the first, and scalars, are constants, since they may decide shapes."""
    model, inputs = onnx.ModelProto.FromString(case.model.SerializeToString()), {}
    for number, (declared, value) in enumerate(
        zip(model.graph.input, map(as_array, case.data_sets[0][0]), strict=True)
    ):
        if number or not value.ndim or model.graph.node[0].op_type == "ConstantOfShape":
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
        else:
            inputs[declared.name] = value
    return run(model, folder, inputs)


def test_each_case_is_right_or_refused_for_a_known_reason(cases, tmp_path):
    passed = 0
    for case in cases:
        try:
            results = results_of(case, tmp_path)
        except pyxla.UnsupportedError as error:
            is_newer = case.model.opset_import[0].version > 29
            assert REFUSALS.search(str(error)) or is_newer, case.name
            continue
        for got, want in zip(results, map(as_array, case.data_sets[0][1]), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), case.name
            got, want, tolerance = (
                got.astype(np.float64),
                want.astype(np.float64),
                2**-6 if want.itemsize == 2 else 1e-3,
            )
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            np.testing.assert_allclose(got, want, tolerance, 1e-5 * scale, err_msg=case.name)
        passed += 1
    assert passed > 0.95 * len(cases) > 400
