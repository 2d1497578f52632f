"""Writes small GraphDefs as text."""

import numpy as np

import pyxla

TYPES = {"float32": "DT_FLOAT", "int32": "DT_INT32", "bool": "DT_BOOL"}


def node(name, op, *inputs, **attributes):
    """Each attribute is the text of an AttrValue."""
    edges = "".join(f' input: "{each}"' for each in inputs)
    pairs = "".join(f' attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items())
    return f'node {{ name: "{name}" op: "{op}"{edges}{pairs} }}\n'


def dimensions(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def placeholder(name, *shape, dtype="DT_FLOAT", op="Placeholder"):
    return node(name, op, dtype=f"type: {dtype}", shape=f"shape {{ {dimensions(shape)} }}")


def variable(name, *shape, dtype="DT_FLOAT"):
    return placeholder(name, *shape, dtype=dtype, op="VarHandleOp")


def tensor(name, dtype, shape, values):
    value = f"tensor {{ dtype: {dtype} tensor_shape {{ {dimensions(shape)} }} {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=value)


def constant(name, array):
    content = "".join(f"\\{byte:03o}" for byte in np.asarray(array).tobytes())
    return tensor(name, TYPES[array.dtype.name], array.shape, f'tensor_content: "{content}"')


def load(folder, *nodes, **options):
    (folder / "graph.pbtxt").write_text("".join(nodes))
    return pyxla.load(folder / "graph.pbtxt", **options)
