"""Writes `recordings/`: small models, and what TensorFlow computes with them. Only this script needs TensorFlow.

    python record.py [NAME...]

A recording is one .npz file. Its keys are "file/PATH" for the bytes of a model's files, "options" for the JSON of
`pyxla.load`'s options, "first/NAME" for `variables=`, and "CALL/in/NAME", "CALL/out/NAME" and "CALL/state/NAME".
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}

import keras
import numpy as np
import tensorflow as tf
from operation_cases import FAMILIES

v1, raw, layers = tf.compat.v1, tf.raw_ops, keras.layers
FOLDER = Path(__file__).parent / "recordings"
rng = np.random.default_rng(0)


def normal(*shape):
    return np.asarray(rng.normal(size=shape), np.float32)


def save(name, files, options, calls, first=None):
    arrays = {f"file/{path}": np.frombuffer(content, np.uint8) for path, content in files.items()}
    arrays |= {f"first/{key}": value for key, value in (first or {}).items()}
    for number, call in enumerate(calls):
        arrays |= {
            f"{number}/{part}/{key}": np.asarray(x) for part, values in call.items() for key, x in values.items()
        }
    np.savez_compressed(FOLDER / f"{name}.npz", options=json.dumps(options), **arrays)


def session():
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1.Session(config=config)


def save_graph(name, feeds, outputs, targets=(), calls=1):
    """Record the default graph."""
    graph, variables = v1.get_default_graph().as_graph_def(), {each.op.name: each for each in v1.global_variables()}
    graph.ClearField("debug_info")
    with session() as running:
        running.run(v1.global_variables_initializer())
        first, recorded = running.run(variables), []
        for _ in range(calls):
            results, _ = running.run(({each.op.name: each for each in outputs}, list(targets)), feeds)
            given = {each.op.name: value for each, value in feeds.items()}
            recorded.append({"in": given, "out": results, "state": running.run(variables)})
    options = {"outputs": [each.op.name for each in outputs], "targets": [each.name for each in targets]}
    save(name, {"graph.pb": graph.SerializeToString(deterministic=True)}, options, recorded, first)


def with_gradients(function, *inputs):
    """The function's results, then the gradients of a weighted sum of them."""
    results = tf.nest.flatten(function(*inputs))
    floats = [each for each in inputs if each.dtype.is_floating]
    terms = [tf.reduce_sum(tf.sin(tf.cast(each, tf.float32) + 1)) for each in results if each.dtype.is_floating]
    try:
        gradients = tf.gradients(terms, floats) if terms and floats else []
    except (LookupError, NotImplementedError):  # TensorFlow has no gradient for one of the operations
        gradients = []
    return results + [tf.convert_to_tensor(each) for each in gradients if each is not None]


def family(name):
    is_old = name.startswith("old_")
    (v1.disable_control_flow_v2 if is_old else v1.enable_control_flow_v2)()
    with tf.Graph().as_default():
        feeds, outputs = {}, []
        for case, (function, *arguments) in FAMILIES[name].items():
            with tf.name_scope(case):
                values = [normal(*each) if isinstance(each, tuple) else each for each in arguments]
                inputs = [v1.placeholder(each.dtype, each.shape, "in") for each in values]
                traced = partial(with_gradients, function)
                results = (traced if is_old else tf.function(traced, autograph=False))(*inputs)
                feeds |= dict(zip(inputs, values, strict=True))
                outputs += [tf.identity(each, "out") for each in results]
        save_graph(name, feeds, outputs, calls=2 if name == "random" else 1)
    v1.enable_control_flow_v2()


def optimizers():
    """Every optimizer and scatter, each on variables of its own."""
    from tensorflow.python.framework import op_def_registry

    scalars = {"lr_power": -0.4, "global_step": np.int64(2), "epsilon": 3.0}
    names = [name for name in dir(raw) if name.startswith(("ResourceApply", "ResourceScatter"))]
    with tf.Graph().as_default():
        gradient, targets = v1.placeholder(tf.float32, [3, 2], "gradient"), []
        for name in names:
            arguments = {}
            for each in op_def_registry.get(name).input_arg:
                if each.type == tf.resource.as_datatype_enum:
                    arguments[each.name] = tf.Variable(abs(normal(3, 2)) + 0.5, name=f"{name}/{each.name}").handle
                elif each.name == "indices":
                    arguments[each.name] = [[2], [0], [1]] if "Nd" in name else [2, 0, 1]
                elif each.name in ("grad", "delta", "updates"):
                    arguments[each.name] = gradient
                else:
                    arguments[each.name] = scalars.get(each.name, float(rng.uniform(0.2, 0.8)))
            targets.append(getattr(raw, name)(**arguments))
        sliced = tf.Variable(normal(5, 3), name="sliced")
        targets.append(sliced[::-2, :2].assign(gradient).op)
        save_graph("optimizers", {gradient: normal(3, 2)}, [], targets, calls=2)


def reference_variables():
    """Training as it was before resource variables."""
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [4, 3], "x")
        w, b = (
            v1.Variable(normal(*shape), name=name, use_resource=False) for name, shape in (("w", (3, 2)), ("b", (2,)))
        )
        loss = tf.reduce_mean(tf.tanh(x @ w + b) ** 2, name="loss")
        step = v1.Variable(0, name="step", use_resource=False, trainable=False)
        train = v1.train.AdamOptimizer(0.1, epsilon=1e-3).minimize(loss, step)
        save_graph("reference_variables", {x: normal(4, 3)}, [loss], [train], calls=2)


def sparse_updates():
    """Embeddings under the optimizers of old graphs, which first find the distinct rows."""
    train = v1.train
    kinds = train.AdamOptimizer, train.AdagradOptimizer, train.FtrlOptimizer, train.RMSPropOptimizer
    with tf.Graph().as_default():
        rows, steps = v1.placeholder(tf.int32, [2, 3], "rows"), []
        for number, kind in enumerate((*kinds, partial(train.MomentumOptimizer, momentum=0.9))):
            table = v1.Variable(normal(6, 2), name=f"table{number}", use_resource=number != 1)
            steps.append(kind(0.1).minimize(tf.reduce_sum(tf.sin(tf.gather(table, rows))), var_list=[table]))
        save_graph("sparse_updates", {rows: np.int32([[4, 1, 4], [0, 1, 1]])}, [], steps, calls=2)


def save_module(name, module, signatures, feeds, options, saving=None):
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures, saving)
        paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != "fingerprint.pb"]
        files = {f"model/{path.relative_to(folder)}": path.read_bytes() for path in paths}
        loaded = tf.saved_model.load(folder)
        signature, calls = loaded.signatures["serving_default"], []
        names = [each.name.removesuffix(":0") for each in signature.variables]
        for feed in feeds:
            results = dict(sorted(signature(**feed).items()))
            state = {
                key: each.numpy() for key, each in zip(names, signature.variables, strict=True) if names.count(key) == 1
            }
            calls.append({"in": feed, "out": results, "state": state})
    save(name, files, options, calls)


def counter():
    """Two signatures on one state. `add` fails for a negative amount, after it has changed both variables."""
    module = tf.Module()
    module.total, module.calls = tf.Variable([1.0, 2.0], name="total"), tf.Variable(0, name="calls")

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="amounts")])
    def add(amounts):
        results = {"total": module.total.assign_add(tf.reduce_sum(amounts, 0)), "calls": module.calls.assign_add(1)}
        tf.debugging.assert_non_negative(amounts, "an amount is negative")
        return results

    peek = tf.function(lambda: {"total": module.total.read_value()}, input_signature=[])
    feeds = [{"amounts": abs(normal(3, 2))} for _ in range(2)]
    save_module("counter", module, {"serving_default": add, "peek": peek}, feeds, {"inputs": {"amounts": [3, 2]}})


def generator():
    module = tf.Module()
    module.generator = tf.random.Generator.from_seed(7, "philox")
    draw = tf.function(
        lambda: {"normal": module.generator.normal([5]), "unit": module.generator.uniform([2])}, input_signature=[]
    )
    save_module("generator", module, draw, [{}, {}], {})


def keras_training():
    """Keras's own training step, with a mask, dropout, two kinds of recurrence and attention."""
    keras.utils.set_random_seed(0)
    tokens = keras.Input((4,), dtype="int32")
    x = layers.LSTM(3, return_sequences=True, dropout=0.2)(layers.Embedding(7, 4, mask_zero=True)(tokens))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x))
    model = keras.Model(tokens, layers.Dense(3, "softmax")(layers.GRU(3)(x)))
    model.compile(keras.optimizers.RMSprop(0.01, epsilon=1e-3), "sparse_categorical_crossentropy", jit_compile=False)
    model.optimizer.build(model.trainable_variables)
    specs = tf.TensorSpec([None, 4], tf.int32, "tokens"), tf.TensorSpec([None], tf.int32, "labels")
    step = tf.function(lambda tokens, labels: model.train_step((tokens, labels))).get_concrete_function(*specs)
    module = tf.Module()
    module.state = list(step.variables)
    feeds = [{"tokens": rng.integers(7, size=(2, 4), dtype=np.int32), "labels": np.int32([2, 0])} for _ in range(2)]
    save_module("keras_training", module, step, feeds, {"inputs": {"tokens": [2, 4], "labels": [2]}})


def renamed_checkpoint():
    """A SavedModel without an object graph, whose saver stores a variable under another name."""
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default(), session() as running:
        x, w = v1.placeholder(tf.float32, [2], "x_node"), tf.Variable(normal(2), name="w")
        y = x * w
        running.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder + "/model")
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(running, ["serve"], signatures, saver=v1.train.Saver({"stored": w}))
        builder.save(as_text=True)
        files = {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
        given = normal(2)
        calls = [{"in": {"x": given}, "out": {"y": running.run(y, {x: given})}, "state": {"w": running.run(w)}}]
    save("renamed_checkpoint", files, {}, calls)


def save_old_model(name, running, x, y, feed, **options):
    """A SavedModel without an object graph, and what it gives once TensorFlow has loaded it."""
    with tempfile.TemporaryDirectory() as folder:
        builder = v1.saved_model.Builder(folder + "/model")
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(running, ["serve"], signatures, strip_default_attrs=True, **options)
        builder.save()
        files = {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
        with tf.Graph().as_default(), session() as loaded:
            v1.saved_model.load(loaded, ["serve"], folder + "/model")
            calls = [{"in": {"x": feed}, "out": {"y": loaded.run(y.name, {x.name: feed})}}]
    save(name, files, {}, calls)


def main_op():
    """It fills a lookup table, and then sets a local variable from two saved ones, one of which it changes first."""
    with tf.Graph().as_default(), session() as running:
        x, w = v1.placeholder(tf.float32, [2], "x"), v1.Variable(normal(2), name="w", use_resource=False)
        unused, local = tf.Variable(normal(2), name="unused"), [v1.GraphKeys.LOCAL_VARIABLES]
        scale = v1.Variable(np.zeros(2, np.float32), name="scale", collections=local)
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
        with tf.control_dependencies([v1.tables_initializer()]):
            doubled = unused.assign_add(unused)
        last = scale.assign(tf.cond(w[0] < 100, lambda: doubled + w, lambda: tf.zeros(2)))
        running.run(v1.global_variables_initializer())
        save_old_model("main_op", running, x, x * scale + w, normal(2), main_op=tf.group(last))


def partitioned():
    with tf.Graph().as_default(), session() as running:
        x = v1.placeholder(tf.float32, [70], "x")
        w = v1.get_variable("w", [70, 2], partitioner=v1.fixed_size_partitioner(3))
        running.run(v1.global_variables_initializer())
        save_old_model("partitioned", running, x, x[None] @ w, normal(70))


def sharded():
    """No file of the checkpoint may hold a whole variable."""
    module = tf.Module()
    module.rows, module.columns = tf.Variable(normal(90, 2), name="rows"), tf.Variable(normal(2, 90), name="columns")
    apply = tf.function(lambda x: {"y": x @ module.rows @ module.columns}, input_signature=[tf.TensorSpec([1, 90])])
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(300))
    save_module("sharded", module, apply, [{"x": normal(1, 90)}], {}, options)


MODELS = (main_op, partitioned, sharded)
MODELS += (optimizers, reference_variables, sparse_updates, counter, generator, keras_training, renamed_checkpoint)
RECORDERS = {name: partial(family, name) for name in FAMILIES} | {each.__name__: each for each in MODELS}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or RECORDERS:
        rng = np.random.default_rng(0)
        RECORDERS[chosen]()
