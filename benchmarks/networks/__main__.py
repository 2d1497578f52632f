"""Full-size networks under ONNX Runtime, jax.jit and pyxla, as a table in Markdown.

pyxla runs three times: the JAX function with its weights as constants, the same with them as arguments, and the file
that ONNX Runtime gets. Each of those columns is ONNX Runtime's time over pyxla's: higher is better.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime

import pyxla
from benchmarks.networks.models import NETWORKS, Weights
from benchmarks.networks.operations import Jax, Onnx
from benchmarks.table import Table
from benchmarks.timing import race


def write_onnx(network, weights, inputs, path):
    graph = Onnx()
    result = network(graph, weights, *inputs)
    declared = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    outputs = [onnx.ValueInfoProto(name=result)]
    whole = onnx.helper.make_graph(graph.nodes, "network", declared, outputs, graph.initializers)
    opsets = [onnx.helper.make_opsetid("", 23), onnx.helper.make_opsetid("com.microsoft", 1)]
    onnx.save(onnx.helper.make_model(whole, opset_imports=opsets, ir_version=11), path)


def onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = len(os.sched_getaffinity(0)), 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads slow the next runner
    return onnxruntime.InferenceSession(path, options)


def measure(name, target):
    """The seconds of ONNX Runtime, XLA, and pyxla's three ways."""
    network, inputs, tolerance = NETWORKS[name]
    weights, feed = Weights(), {f"x{number}": x for number, x in enumerate(inputs)}
    with tempfile.TemporaryDirectory() as folder:
        write_onnx(network, weights, feed, path := Path(folder, "network.onnx"))
        session, from_file = onnx_runtime(path), pyxla.compile(pyxla.load(path), target=target)

    def apply(arrays, *inputs):
        return network(Jax(), Weights(arrays), *inputs)

    xla, on_device = jax.jit(apply), jax.device_put((weights.arrays, *inputs))
    calls = [
        lambda: session.run(None, feed)[0],
        lambda: xla(*on_device).block_until_ready(),
        partial(pyxla.jit(partial(apply, weights.arrays), target=target), *inputs),
        partial(pyxla.jit(apply, target=target), weights.arrays, *inputs),
        lambda: from_file(*inputs)[0],
    ]
    expected = np.asarray(calls[1]())
    for call in calls:
        np.testing.assert_allclose(call(), expected, rtol=0, atol=tolerance * np.abs(expected).max(), err_msg=name)
    return race(*calls)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(NETWORKS))
    parser.add_argument("--target", default="native", help="the vector unit that pyxla builds for, such as avx2")
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.names) - NETWORKS.keys():
        parser.error(f"there is no network named {', '.join(sorted(unknown))}")
    peers = f"ONNX Runtime {onnxruntime.__version__}, ms", f"XLA {jax.__version__}, ms"
    table, ratios = Table("network", *peers, "constants", "arguments", "ONNX file"), []
    for name in options.names or NETWORKS:
        theirs, xla, *ours = measure(name, options.target)
        ratios.append([theirs / each for each in ours])
        table.add(name, f"{theirs * 1e3:.1f}", f"{xla * 1e3:.1f}", *(f"{each:.2f}" for each in ratios[-1]))
    table.add_averages("networks", ratios)
    if options.write:
        table.write("networks")


if __name__ == "__main__":
    main()
