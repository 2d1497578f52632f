"""More networks, of other sizes, layouts and shapes."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from jax import Array, lax

from . import Case, Data, Tree, workload
from .networks import conv, dense, layer_norm, mlp, transformer_layer


@workload()
def transformer_grad(seed: int) -> Case:
    """The gradient of a causal transformer layer over 4 x 100 tokens of width 192."""

    def loss(layer: Tree, x: Array) -> Array:
        qkv = dense(layer["qkv"], layer_norm(layer["attention_norm"], x)).reshape(4, 100, 3, 6, 32)
        scores = jnp.einsum("bqhd,bkhd->bhqk", qkv[:, :, 0], qkv[:, :, 1]) / 6
        weights = jax.nn.softmax(jnp.where(jnp.tri(100, dtype=bool), scores, -1e9))
        x = x + dense(layer["out"], jnp.einsum("bhqk,bkhd->bqhd", weights, qkv[:, :, 2]).reshape(x.shape))
        return jnp.mean((x + mlp(layer["mlp"], layer_norm(layer["mlp_norm"], x), jax.nn.silu)) ** 2)

    data = Data(seed)
    return jax.grad(loss), (transformer_layer(data, 192), data.normal(4, 100, 192))


@workload()
def long_attention(seed: int) -> Case:
    """Attention over 1024 tokens with 4 heads of 64."""

    def attend(q: Array, k: Array, v: Array) -> Array:
        return jax.nn.softmax(q @ k.swapaxes(1, 2) / 8) @ v

    return attend, tuple(Data(seed).normal(3, 4, 1024, 64))


@workload()
def channels_first_block(seed: int) -> Case:
    """Two 3 x 3 convolutions of 64 channels on 4 x 28 x 28 images, in NCHW order."""

    def block(kernels: Array, x: Array) -> Array:
        return x + lax.conv(jax.nn.relu(lax.conv(x, kernels[0], (1, 1), "SAME")), kernels[1], (1, 1), "SAME")

    data = Data(seed)
    return block, (data.normal(2, 64, 64, 3, 3, scale=0.04), data.normal(4, 64, 28, 28))


@workload()
def strided_conv_grad(seed: int) -> Case:
    """The gradient of three strided convolutions on 8 images of 32 x 32."""

    def loss(layers: Tree, x: Array) -> Array:
        for layer in layers:
            x = jnp.tanh(conv(layer, x, stride=2))
        return jnp.mean(x**2)

    data = Data(seed)
    layers = [data.layer(4, 4, *channels) for channels in pairwise([3, 32, 64, 128])]
    return jax.grad(loss), (layers, data.normal(8, 32, 32, 3))


@workload()
def inverted_residual(seed: int) -> Case:
    """A MobileNet block on 56 x 56 x 24 values: widen, depthwise, narrow."""

    def block(layers: Tree, x: Array) -> Array:
        return x + conv(layers[2], jax.nn.relu6(conv(layers[1], jax.nn.relu6(conv(layers[0], x)))))

    data = Data(seed)
    layers = [data.layer(1, 1, 24, 144), data.layer(3, 3, 1, 144), data.layer(1, 1, 144, 24)]
    return block, (layers, data.normal(1, 56, 56, 24))


@workload()
def transposed_weights(seed: int) -> Case:
    """Three layers of 1024, stored output-first, on a batch of 8."""

    def run(weights: Tree, x: Array) -> Array:
        for each in weights:
            x = jnp.tanh(x @ each.T)
        return x

    data = Data(seed)
    return run, ([data.weights(1024, 1024) for _ in range(3)], data.normal(8, 1024))


@workload()
def physics_informed(seed: int) -> Case:
    """The gradient of a residual that has second derivatives of a 2-50-50-1 network, at 1000 points."""

    def loss(layers: Tree, points: Array) -> Array:
        curvature = jax.vmap(jax.hessian(lambda x: mlp(layers, x, jnp.tanh)[0]))(points)
        return jnp.mean((jnp.trace(curvature, axis1=1, axis2=2) - 1) ** 2)

    data = Data(seed)
    return jax.grad(loss), ([data.layer(*shape) for shape in pairwise([2, 50, 50, 1])], data.normal(1000, 2))


@workload()
def gru_train(seed: int) -> Case:
    """The gradient of a gated recurrent unit of width 96 over 32 sequences of 40 steps."""

    def loss(params: Tree, inputs: Array) -> Array:
        def step(hidden: Array, x: Array) -> Tree:
            x_reset, x_keep, x_new = jnp.split(dense(params["input"], x), 3, axis=1)
            h_reset, h_keep, h_new = jnp.split(hidden @ params["hidden"], 3, axis=1)
            keep = jax.nn.sigmoid(x_keep + h_keep)
            hidden = keep * hidden + (1 - keep) * jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new)
            return hidden, hidden

        return jnp.mean(lax.scan(step, jnp.zeros((32, 96)), inputs)[1] ** 2)

    data = Data(seed)
    return jax.grad(loss), ({"input": data.layer(40, 288), "hidden": data.weights(96, 288)}, data.normal(40, 32, 40))


@workload(x64=True)
def double_matmul(seed: int) -> Case:
    """The product of a transposed 700 x 300 matrix and a 700 x 500 one, in float64."""
    data = Data(seed, float)
    return (lambda a, b: a.T @ b), (data.normal(700, 300), data.normal(700, 500))


@workload()
def dilated_audio(seed: int) -> Case:
    """Four gated, dilated one-dimensional convolutions over 4000 samples of 32 channels."""

    def run(kernels: Array, x: Array) -> Array:
        for level, kernel in enumerate(kernels):
            order, padding = ("NWC", "WIO", "NWC"), [(2 << level, 0)]
            y = lax.conv_general_dilated(x, kernel, (1,), padding, rhs_dilation=(1 << level,), dimension_numbers=order)
            x = x + jnp.tanh(y[..., :32]) * jax.nn.sigmoid(y[..., 32:])
        return x

    data = Data(seed)
    return run, (data.normal(4, 3, 32, 64, scale=0.1), data.normal(1, 4000, 32))
