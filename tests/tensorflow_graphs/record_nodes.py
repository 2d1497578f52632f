"""Writes `recordings/nodes.json.xz`: single nodes, valid and not, and what TensorFlow's kernels make of each.

    python record_nodes.py

Each valid node is varied in one input or one attribute. Of those variants, a few that TensorFlow refuses are kept, and
those that set a flag. Others that it accepts are not, since its kernels leave some invalid inputs unchecked.

A record is a name, a GraphDef, its outputs, and TensorFlow's refusal if there is one; if not, the constants
"expected/N" hold its results. Attributes that have their default value are stripped, as in a SavedModel.
"""

import base64
import json
import lzma
import multiprocessing
import pickle
import re
import zlib
from collections import Counter

import numpy as np
import record
import tensorflow as tf
from node_cases import CASES, State
from operation_cases import FAMILIES
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library, op_def_registry

from pyxla_tensorflow.resources import table

NodeDef = tf.compat.v1.NodeDef
TRIED = 8  # variants of each node
# Valid nodes that TensorFlow's CPU kernels lack, and invalid ones that pyxla gives their plain meaning.
LIMITS = re.compile(r"CPU|only supports|does not support dil|All kernels|Unhandled input|batch_dims is negative")
# Operations that pyxla lacks, results in no fixed order, and indices of rank 1, which TensorFlow reads in two ways.
LEFT_OUT = re.compile(r"Svd|ArgsGradient|sorted is|NeighborGrad: half|(Scatter.*: input [01]) is \[\d+\]")


def from_operation_cases():
    """The nodes that the models of `record.py` have, gradients too, with the values of their inputs."""
    for family in ("arithmetic", "movement", "reductions", "networks", "random"):
        with tf.Graph().as_default() as graph, record.session() as session:
            for function, *arguments in FAMILIES[family].values():
                record.with_gradients(function, *(tf.constant(as_array(each)) for each in arguments))
            counts = Counter()
            chosen = [op for op in graph.get_operations() if counts.update([op.type]) or counts[op.type] <= 2]
            chosen = [op for op in chosen if op.inputs and op.outputs and not op.op_def.is_stateful]
            for op, values in zip(chosen, session.run([list(op.inputs) for op in chosen]), strict=True):
                attributes = {key: value for key, value in op.node_def.attr.items() if not key.startswith("_")}
                yield NodeDef(op=op.type, attr=attributes), list(map(np.asarray, values))


def from_node_cases():
    for ops, inputs, attributes in [*CASES, *optimizer_cases()]:
        inputs = [State(as_array(x.value)) if isinstance(x, State) else as_array(x) for x in inputs]
        for op in ops.split():
            definition = op_def_registry.get(op)
            types = {
                argument.type_attr: x.dtype
                for argument, x in zip(definition.input_arg, inputs, strict=False)
                if argument.type_attr
            }
            given = {"dtype": np.float32, "T": np.float32} if isinstance(inputs[0], State) else {}
            given |= types | attributes
            values = {
                each.name: op_def_library.value_to_attr_value(given[each.name], each.type, each.name)
                if each.name in given
                else each.default_value
                for each in definition.attr
            }
            yield NodeDef(op=op, attr=values), inputs


def optimizer_cases():
    """Sparse updates get an index twice."""
    others = {
        "lr_power": np.float32(-0.4),
        "global_step": np.int64(2),
        "indices": [2, 0, 2],
        "grad": (3, 2),
        "delta": (3, 2),
    }
    for op in (each.name for each in table() if "Apply" in each.name):
        inputs = [
            State(abs(record.normal(3, 2)) + (0.5 if each.name != "ms" else 9))
            if each.type == tf.resource.as_datatype_enum
            else others.get(each.name, np.float32(record.rng.uniform(0.2, 0.8)))
            for each in op_def_registry.get(op).input_arg
        ]
        yield op, inputs, {}


def as_array(given):
    if isinstance(given, tuple):
        return record.normal(*given)
    return np.asarray(given, np.int32 if isinstance(given, int | list) else None)


def varied_arrays(x):
    """Other ranks and sizes, and for integers, other values."""
    shapes = [(), (1,), (*x.shape, 1), (1, *x.shape), (2, *x.shape), x.shape[1:], x.shape[:-1], x.shape[::-1]]
    for axis, size in enumerate(x.shape):
        shapes += [(*x.shape[:axis], new, *x.shape[axis + 1 :]) for new in (0, 1, size + 1, max(size - 1, 0))]
    yield from ((f"is {list(shape)}", np.resize(x, shape)) for shape in dict.fromkeys(shapes) if shape != x.shape)
    if x.dtype.kind == "i" and 0 < x.size <= 12:
        yield "is reversed", np.flip(x)
        for at in sorted({0, x.size // 2, x.size - 1}):
            for value in dict.fromkeys([-9, -2, -1, 0, 1, 9, x.flat[at] + 1, x.flat[at] - 1, x.flat[at - 1]]):
                changed = x.copy()
                changed.flat[at] = value
                yield f"has {value} at {at}", changed
    elif x.dtype.kind == "f" and x.size <= 2:
        yield from (("is negated", -x), ("is zero", x * 0))


def varied_attributes(node):
    for definition in op_def_registry.get(node.op).attr:
        key, old = definition.name, node.attr[definition.name]
        if definition.type == "bool":
            yield key, {"b": not old.b}
        elif definition.type == "int" and key not in ("N", "num", "num_split"):
            yield from ((key, {"i": new}) for new in sorted({-3, -1, 0, 1, 3, 17, old.i + 1} - {old.i}))
        elif definition.type == "float":
            yield from ((key, {"f": new}) for new in (0, -old.f))
        elif definition.type == "string":
            yield from ((key, {"s": new}) for new in [*definition.allowed_values.list.s, b"OTHER"] if new != old.s)
        elif definition.type == "list(float)":
            yield key, {"list": {"f": old.list.f[::-1]}}
        elif definition.type == "list(int)":
            values = list(old.list.i)
            lists = [[*values[:at], new, *values[at + 1 :]] for at in range(len(values)) for new in (-1, 0, 2, 9)]
            yield from ((key, {"list": {"i": new}}) for new in [*lists, values[1:], [*values, 1]] if new != values)


def variants(node, inputs):
    for number, given in enumerate(inputs):
        for change, x in varied_arrays(given.value if isinstance(given, State) else given):
            changed = State(x) if isinstance(given, State) else np.asarray(x)
            yield f"input {number} {change}", node, [*inputs[:number], changed, *inputs[number + 1 :]]
    for key, value in varied_attributes(node):
        changed = NodeDef.FromString(node.SerializeToString())
        changed.attr[key].CopyFrom(tf.compat.v1.AttrValue(**value))
        yield f"{key} is {value}", changed, inputs


def run(node, inputs):
    """The kernel's results, then its variables."""
    definition, attributes = op_def_registry.get(node.op), []
    for key, value in node.attr.items():
        field = value.WhichOneof("value")
        if field == "list":
            attributes += [key, [each for _, values in value.list.ListFields() for each in values]]
        else:
            attributes += [key, getattr(value, field)]
    count = sum(node.attr[each.number_attr].i if each.number_attr else 1 for each in definition.output_arg)
    given = [tf.Variable(x.value) if isinstance(x, State) else tf.constant(x) for x in inputs]
    handles = [getattr(each, "handle", each) for each in given]
    results = execute.execute(node.op.encode(), count, handles, tuple(attributes), context.context())
    return [np.asarray(each.numpy()) for each in (*results, *(x for x in given if isinstance(x, tf.Variable)))]


def as_record(name, node, inputs):
    graph, states = tf.compat.v1.GraphDef(), []

    def add(name, op, *edges, **attributes):
        graph.node.add(
            name=name, op=op, input=edges, attr={k: tf.compat.v1.AttrValue(**v) for k, v in attributes.items()}
        )

    def constant(name, x):
        add(name, "Const", value={"tensor": tf.make_tensor_proto(x)})

    for number, x in enumerate(inputs):
        if isinstance(x, State):
            constant(f"first{number}", x.value)
            add(
                f"x{number}",
                "VarHandleOp",
                dtype={"type": 1},
                shape={"shape": tf.TensorShape(x.value.shape).as_proto()},
            )
            add(f"set{number}", "AssignVariableOp", f"x{number}", f"first{number}")
            add(f"state{number}", "ReadVariableOp", f"x{number}", "^y")
            states.append(number)
        else:
            constant(f"x{number}", x)
    defaults = {each.name: each.default_value for each in op_def_registry.get(node.op).attr}
    kept = {key: value for key, value in node.attr.items() if key in defaults and value != defaults[key]}
    edges = [*(f"x{n}" for n in range(len(inputs))), *(f"^set{n}" for n in states)]
    graph.node.add(name="y", op=node.op, input=edges, attr=kept)
    try:
        results, refusal = run(node, inputs), None
    except tf.errors.OpError as error:
        results, refusal = [], error.message.rpartition("}} ")[2].partition(" [Op:")[0][:120]
    ports = len(results) - len(states)
    # The other outputs of a batch normalization are for its gradient alone.
    ports = min(ports, 3) if "BatchNorm" in node.op else ports
    outputs = [] if refusal is not None else [*(f"y:{n}" for n in range(ports)), *(f"state{n}" for n in states)]
    for number, x in enumerate(results[:ports] + results[len(results) - len(states) :]):
        constant(f"expected/{number}", x)
    return [
        f"{node.op}: {name}",
        base64.b64encode(graph.SerializeToString(deterministic=True)).decode(),
        outputs,
        refusal,
    ]


def collect_nodes(pipe):
    pipe.send(
        [
            (node.SerializeToString(deterministic=True), inputs)
            for node, inputs in (*from_operation_cases(), *from_node_cases())
        ]
    )


def record_all(cases, pipe):
    for case in cases:
        pipe.send(as_record(*case))


def in_child(function, *arguments):
    """What a function sends, until it ends or its process does: some invalid nodes make TensorFlow abort."""
    receiving, sending = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=function, args=(*arguments, sending))
    child.start()
    sending.close()
    try:
        while receiving.poll(60 if function is collect_nodes else 5):
            yield receiving.recv()
    except (EOFError, pickle.UnpicklingError):
        pass
    child.join(1)
    child.kill()
    assert child.exitcode != 1, "the fault is this script's, not a kernel's"


def is_kept(name, graph, outputs, refusal):
    if refusal is None:
        return name.endswith("as it is") or "{'b':" in name
    return not LIMITS.search(refusal) and not re.search(r"\[(.*, )?0[],]", name)  # Empty inputs give empty results.


def main():
    cases, records = [], []
    for serialized, inputs in next(in_child(collect_nodes)):
        node = NodeDef.FromString(serialized)
        others = list(variants(node, inputs))
        chosen = np.random.default_rng(zlib.crc32(serialized)).permutation(len(others))[:TRIED]
        cases += [("as it is", node, inputs), *(x for n, x in enumerate(others) if n in chosen or "{'b':" in x[0])]
    while cases:
        done = list(in_child(record_all, cases))
        records, cases = records + done, cases[len(done) + 1 :]
    with lzma.open(record.FOLDER / "nodes.json.xz", "wt") as file:
        json.dump([each for each in records if is_kept(*each) and not LEFT_OUT.search(each[0])], file)


if __name__ == "__main__":
    main()
