"""Three Keras models, checked against TensorFlow and timed beside `tf.function` with and without `jit_compile`.

    python benchmarks/tensorflow_models.py --tensorflow PYTHON [--folder DIRECTORY] [--only NAME...]

PYTHON is an interpreter that has TensorFlow. It runs this file too, as a second process that writes the SavedModels
and makes TensorFlow's calls. The three take turns, each with all cores, and a figure is a median over the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROUNDS, SECONDS_A_ROUND = 7, 0.15
CHECKED_CALLS, TOLERANCE = 2, 2e-3
VOCABULARY = 2000
DESCRIPTIONS = {
    "mobilenet": "MobileNetV2, 1 image of 224 x 224",
    "lstm": "Bidirectional LSTM of 128 units, 8 sequences of 64",
    "transformer": "Adam step of a 2-layer transformer of width 128, 16 sequences of 64",
}


def seconds_a_call(call):
    call()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS_A_ROUND:
        call()
        count += 1
    return elapsed / count


# The process that has TensorFlow


def mobilenet(tf, keras, random):
    model = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    images = np.float32(random.normal(size=(2, 224, 224, 3)))
    for layer in model.layers:
        layer.momentum = 0.0
    model(images, training=True)  # With the first statistics of its batch norms, the output would vanish.
    return lambda x: {"logits": model(x)}, {"x": images[:1]}


def lstm(tf, keras, random):
    layers = keras.layers
    stack = [layers.Embedding(VOCABULARY, 128), layers.Bidirectional(layers.LSTM(128)), layers.Dense(10)]
    model = keras.Sequential([keras.Input((64,), dtype="int32"), *stack])
    return lambda x: {"logits": model(x)}, {"x": random.integers(VOCABULARY, size=(8, 64), dtype=np.int32)}


def transformer(tf, keras, random):
    layers = keras.layers
    tokens = keras.Input((64,), dtype="int32")
    h = layers.Embedding(VOCABULARY, 128)(tokens)
    for _ in range(2):
        h = layers.LayerNormalization()(h + layers.MultiHeadAttention(4, 32)(h, h, use_causal_mask=True))
        h = layers.LayerNormalization()(h + layers.Dense(128)(layers.Dense(512, "gelu")(h)))
    model, optimizer = keras.Model(tokens, layers.Dense(VOCABULARY)(h)), keras.optimizers.Adam(epsilon=1e-5)
    optimizer.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, training=True)))
        gradients = [tf.convert_to_tensor(each) for each in tape.gradient(loss, model.trainable_variables)]
        optimizer.apply(gradients, model.trainable_variables)
        return {"loss": loss, "last_kernel": tf.convert_to_tensor(model.layers[-1].kernel)[:8]}

    return step, dict(zip("xy", random.integers(VOCABULARY, size=(2, 16, 64), dtype=np.int32), strict=True))


def serve(folder):
    """Answer each line of the standard input: a model's name, to prepare it, or a way to time it."""
    import keras
    import tensorflow as tf

    makers, calls = {each.__name__: each for each in (mobilenet, lstm, transformer)}, {}
    for line in map(str.strip, sys.stdin):
        if line in calls:
            print(json.dumps(seconds_a_call(calls[line])), flush=True)
            continue
        keras.utils.set_random_seed(0)
        function, inputs = makers[line](tf, keras, np.random.default_rng(0))
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        specs = {name: tf.TensorSpec.from_tensor(value, name) for name, value in tensors.items()}
        plain = tf.function(function).get_concrete_function(**specs)
        if not (folder / f"{line}.npz").exists():
            module = tf.Module()
            module.state = list(plain.variables)
            tf.saved_model.save(module, str(folder / line), plain)
            results = {f"{call}/{name}": x for call in range(CHECKED_CALLS) for name, x in plain(**tensors).items()}
            np.savez(folder / f"{line}.npz", **inputs, **results)
        ways = {"plain": tf.function(function), "jit": tf.function(function, jit_compile=True)}
        calls = {way: lambda f=f, x=tensors: [each.numpy() for each in f(**x).values()] for way, f in ways.items()}
        print(json.dumps(tf.__version__), flush=True)


# The process that has pyxla


def measure(name, folder, ask):
    import pyxla

    version = ask(name)
    start = time.perf_counter()
    module = pyxla.load(folder / name)
    loaded = time.perf_counter()
    run = pyxla.compile(module)
    compiled = time.perf_counter()

    with np.load(folder / f"{name}.npz") as saved:
        inputs, error = {key: saved[key] for key in saved if "/" not in key}, 0.0
        for call in range(CHECKED_CALLS):
            for key, result in zip(module.result_names, run(**inputs), strict=False):
                expected = saved[f"{call}/{key}"]
                error = np.maximum(error, abs(result - expected).max() / abs(expected).max())
    rounds = [(seconds_a_call(lambda: run(**inputs)), ask("plain"), ask("jit")) for _ in range(ROUNDS)]
    times = " | ".join(f"{1000 * statistics.median(each):.2f}" for each in zip(*rounds, strict=True))
    print(f"| {DESCRIPTIONS[name]} | {times} | {loaded - start:.1f} | {compiled - loaded:.1f} | {error:.0e} |")
    return version, error <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tensorflow", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--folder", type=Path, help="keep the SavedModels here, and use those that are there")
    parser.add_argument("--only", nargs="+", choices=DESCRIPTIONS, default=list(DESCRIPTIONS))
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.folder)

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        os.environ |= {"PYXLA_CACHE_DIR": f"{scratch}/cache", "TF_CPP_MIN_LOG_LEVEL": "3"}
        command = [options.tensorflow, __file__, "--serve", "--folder", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

            def ask(line):
                print(line, file=worker.stdin, flush=True)
                if not (answer := worker.stdout.readline()):
                    sys.exit("TensorFlow stopped; name an interpreter that has it with --tensorflow")
                return json.loads(answer)

            print("| model | pyxla, ms | tf.function, ms | with jit_compile, ms | load, s | compile, s | error |")
            print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
            versions, matches = zip(*(measure(name, folder, ask) for name in options.only), strict=True)
    print(f"TensorFlow {versions[0]}, {os.cpu_count()} cores: {sum(matches)} of {len(matches)} models match")
    return int(not all(matches))


if __name__ == "__main__":
    sys.exit(main())
