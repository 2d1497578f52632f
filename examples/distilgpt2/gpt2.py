"""GPT-2 in plain JAX, with a key-value cache. Nothing here knows about pyxla."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

REPOSITORY = "distilbert/distilgpt2"
HEAD_WIDTH = 64


def download():
    """DistilGPT-2's weights, by their names in the checkpoint, and its tokenizer. The download is 350 MB, once."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    checkpoint = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    weights = {
        name.removeprefix("transformer."): x for name, x in checkpoint.items() if not name.endswith(".attn.bias")
    }
    return weights, Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()


def empty_cache(weights, length):
    """For each layer, room for the keys and the values of `length` tokens."""
    shape = (weights["wte.weight"].shape[1] // HEAD_WIDTH, length, HEAD_WIDTH)
    layers = sum(name.endswith("ln_1.weight") for name in weights)
    return [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(layers)]


def predict(weights, cache, tokens, start, last=-1):
    """Read `tokens`, the first of which is at position `start`. Give the new cache and the likeliest next token.

    Any tokens after `tokens[last]` are padding, whose rows of the cache are overwritten before they are visible.
    """

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name, x):
        return jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    positions = start + jnp.arange(len(tokens))
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    new_cache = []
    for layer, (keys, values) in enumerate(cache):
        projected = linear(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
        query, key, value = projected.reshape(len(tokens), 3, -1, HEAD_WIDTH).transpose(1, 2, 0, 3)
        keys = lax.dynamic_update_slice_in_dim(keys, key, start, axis=1)
        values = lax.dynamic_update_slice_in_dim(values, value, start, axis=1)
        new_cache.append((keys, values))

        scores = jnp.einsum("htd,hsd->hts", query, keys) / HEAD_WIDTH**0.5
        is_visible = jnp.arange(keys.shape[1]) <= positions[:, None]
        attended = jnp.einsum("hts,hsd->thd", jax.nn.softmax(jnp.where(is_visible, scores, -jnp.inf)), values)
        x += linear(f"h.{layer}.attn.c_proj", attended.reshape(x.shape))
        hidden = jax.nn.gelu(linear(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x)))
        x += linear(f"h.{layer}.mlp.c_proj", hidden)
    return new_cache, jnp.argmax(weights["wte.weight"] @ norm("ln_f", x[last]), keepdims=True)
