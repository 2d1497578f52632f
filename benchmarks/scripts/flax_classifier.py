"""Train a small convolutional classifier with flax and optax, a batch a call."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

rng = np.random.RandomState(0)
labels = rng.randint(0, 10, 4096)
images = (0.6 * rng.randn(10, 28, 28, 1)[labels] + rng.randn(4096, 28, 28, 1)).astype(np.float32)


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        for features in (16, 32):
            x = nn.max_pool(nn.relu(nn.Conv(features, (3, 3))(x)), (2, 2), (2, 2))
        return nn.Dense(10)(nn.relu(nn.Dense(128)(x.reshape(len(x), -1))))


@jax.jit
def train(state, x, y):
    def loss(params):
        return optax.softmax_cross_entropy_with_integer_labels(state.apply_fn(params, x), y).mean()

    value, grads = jax.value_and_grad(loss)(state.params)
    return state.apply_gradients(grads=grads), value


network = Network()
state = TrainState.create(
    apply_fn=network.apply, params=network.init(jax.random.key(0), images[:1]), tx=optax.adam(1e-3)
)
losses = []
for epoch in range(3):
    for rows in jax.random.permutation(jax.random.key(epoch), 4096).reshape(-1, 64):
        state, loss = train(state, images[rows], labels[rows])
        losses.append(loss)
accuracy = (jnp.argmax(network.apply(state.params, images[:512]), 1) == labels[:512]).mean()
print(json.dumps({"tolerance": 0.02, "values": [float(losses[0]), float(accuracy)]}))
