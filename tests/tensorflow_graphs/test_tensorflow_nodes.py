"""Single nodes, with their default attributes stripped, give TensorFlow's results or are refused as it refuses them."""

import base64
import json
import lzma

import numpy as np
import pytest
from recording import FOLDER, assert_close

import pyxla

with lzma.open(FOLDER / "nodes.json.xz", "rt") as file:
    RECORDS = json.load(file)


def run(path, outputs, targets=()):
    module = pyxla.load(path, format="tensorflow", outputs=outputs, targets=targets)
    return pyxla.compile(module, backend="interpreter")()


@pytest.mark.parametrize("op", sorted({name.partition(":")[0] for name, *_ in RECORDS}))
def test_a_node_does_what_tensorflows_kernel_does(op, tmp_path):
    path = tmp_path / "graph.pb"
    for name, graph, outputs, refusal in (each for each in RECORDS if each[0].startswith(f"{op}:")):
        path.write_bytes(base64.b64decode(graph))
        if refusal is not None:
            with pytest.raises(pyxla.Error, match="node 'y'"):
                run(path, [], ["y"])
                pytest.fail(f"{name} is accepted, where TensorFlow says: {refusal}")
            continue
        results = run(path, [*outputs, *(f"expected/{n}" for n in range(len(outputs)))])
        for found, expected in zip(results, results[len(outputs) :], strict=False):
            if op == "Cast":
                assert found.tobytes() == expected.tobytes(), name
            elif found.dtype.kind == "c":
                np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name, strict=True)
            else:
                assert_close(found, expected, name)
