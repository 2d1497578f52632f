"""Finds the line that costs most in a transformer's training step, and makes the one change that lowers the peak.

    python examples/transformer_memory.py [PAGE.html]

The step needs tens of gigabytes, but nothing is allocated or run: its arguments are only shapes.
"""

import json
import linecache
import sys
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp

import pyxla

LAYERS, WIDTH, HEADS, VOCABULARY = 12, 768, 12, 8192
BATCH, LENGTH = 8, 2048

Attention = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def attention(query, key, value):
    scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) / query.shape[-1] ** 0.5
    weights = jax.nn.softmax(scores)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, value)


def block(layer, x, attend: Attention):
    normalized = jax.nn.standardize(x)
    query, key, value = ((normalized @ layer[name]).reshape(BATCH, LENGTH, HEADS, -1) for name in "qkv")
    x = x + attend(query, key, value).reshape(x.shape) @ layer["out"]
    hidden = jax.nn.relu(jax.nn.standardize(x) @ layer["up"])
    return x + hidden @ layer["down"]


def loss(model, tokens, targets, attend: Attention):
    x = model["embedding"][tokens]
    for layer in model["layers"]:
        x = block(layer, x, attend)
    log_probabilities = jax.nn.log_softmax(x @ model["embedding"].T)
    return -jnp.take_along_axis(log_probabilities, targets[..., None], axis=-1).mean()


def report_with(attend: Attention):
    def train_step(model, tokens, targets):
        gradients = jax.grad(loss)(model, tokens, targets, attend)
        return jax.tree.map(lambda weight, gradient: weight - 0.001 * gradient, model, gradients)

    def matrix(rows, columns):
        return jax.ShapeDtypeStruct((rows, columns), jnp.float32)

    layer = {name: matrix(WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    layer |= {"up": matrix(WIDTH, 4 * WIDTH), "down": matrix(4 * WIDTH, WIDTH)}
    model = {"embedding": matrix(VOCABULARY, WIDTH), "layers": [layer] * LAYERS}
    tokens = jax.ShapeDtypeStruct((BATCH, LENGTH), jnp.int32)
    module = pyxla.jit(train_step, donate_argnums=0).lower(model, tokens, tokens)
    return pyxla.plan(module, optimize=True).memory_report()


def main() -> None:
    before = report_with(attention)
    print(before)
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(before.to_html(), "utf-8")

    facts = json.loads(before.to_json())
    file, _, line = facts["by_source"][0]["source"].rpartition(":")
    print(f"\nThe line that costs most is line {line}:\n\n    {linecache.getline(file, int(line)).strip()}\n")
    print("Every layer keeps its attention matrix for the backward pass. With jax.checkpoint(attention), it is")
    print("computed again instead:\n")

    after = report_with(jax.checkpoint(attention))
    print(after)
    old, new = facts["peak_bytes"], json.loads(after.to_json())["peak_bytes"]
    print(f"\nThe peak falls from {old / 2**30:.1f} GiB to {new / 2**30:.1f} GiB.")


if __name__ == "__main__":
    main()
