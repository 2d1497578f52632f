"""Biases, activation functions and losses, with their gradients."""

from __future__ import annotations

from pyxla_tensorflow.rules.arithmetic import formulas
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.normalization import log_softmax, softmax, softplus
from pyxla_tensors.tensor import Tensor, alike

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.7580993408473769


# A gradient takes that of the result, and then the input x or the result y.
formulas(
    {
        "Relu": lambda x: x.maximum(0),
        "ReluGrad": lambda dy, x: (x > 0).where(dy, 0),
        "Relu6": lambda x: x.clip(0, 6),
        "Relu6Grad": lambda dy, x: ((x > 0) & (x < 6)).where(dy, 0),
        "Elu": lambda x: (x < 0).where(x.apply("exponential-minus-one"), x),
        "EluGrad": lambda dy, y: (y < 0).where(dy * (y + 1), dy),
        "Selu": lambda x: (x < 0).where(_SELU_ALPHA * x.apply("exponential-minus-one"), _SELU_SCALE * x),
        "SeluGrad": lambda dy, y: (y < 0).where(dy * (y + _SELU_ALPHA), dy * _SELU_SCALE),
        "Softplus": softplus,
        "SoftplusGrad": lambda dy, x: dy * x.sigmoid(),
        "Softsign": lambda x: x / (1 + abs(x)),
        "SoftsignGrad": lambda dy, x: dy / ((1 + abs(x)) * (1 + abs(x))),
        "L2Loss": lambda x: (x * x).sum() / 2,
    }
)


@rule("LeakyRelu")
def _leaky_relu(site: Site, x: Tensor) -> Tensor:
    return _leaky_relu_gradient(site, x, x)


@rule("LeakyReluGrad")
def _leaky_relu_gradient(site: Site, dy: Tensor, x: Tensor) -> Tensor:
    return (x > 0).where(dy, dy * site.get("alpha", 0.2))


@rule("BiasAdd BiasAddV1")
def _add_bias(site: Site, x: Tensor, bias: Tensor) -> Tensor:
    return x + x.wrap(x.build.broadcast(bias.instruction, x.shape, [site.channel_axis(x.rank)]))


@rule("BiasAddGrad")
def _bias_gradient(site: Site, dy: Tensor) -> Tensor:
    return dy.sum(d for d in range(dy.rank) if d != site.channel_axis(dy.rank))


@rule("Softmax")
def _softmax(site: Site, logits: Tensor) -> Tensor:
    return softmax(logits)


@rule("LogSoftmax")
def _log_softmax(site: Site, logits: Tensor) -> Tensor:
    return log_softmax(logits)


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(site: Site, logits: Tensor, labels: Tensor) -> list[Tensor]:
    """The loss of each row, and its gradient."""
    logits, labels = alike(logits, labels)
    return [(labels * -_log_softmax(site, logits)).sum([-1]), _softmax(site, logits) - labels]


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(site: Site, logits: Tensor, labels: Tensor) -> list[Tensor]:
    site.require_indices(labels, logits.shape[-1], "a label")
    is_label = logits.iota(logits.shape, 1, labels.dtype).equals(labels.expand_dims(1))
    loss = is_label.where(-_log_softmax(site, logits), 0).sum([-1])
    return [loss, _softmax(site, logits) - is_label.astype(logits.dtype)]
