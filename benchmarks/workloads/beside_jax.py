"""The smallest networks beside JAX, which compiles a whole epoch into one program."""

import functools

import numpy as np

import deeplearn as dl
from benchmarks.workload import Trial, Workload
from benchmarks.workloads import toolbox_cnn, toolbox_nn


def jax_trial(forward, weights, x, y, batch, rate, momentum, steps_checked):
    import jax
    import jax.numpy as jnp

    def step(state, rows, x, y):
        weights, velocities = state
        loss, gradients = jax.value_and_grad(lambda w: jnp.sum((forward(w, x[rows]) - y[rows]) ** 2) / (2 * batch))(
            weights
        )
        velocities = jax.tree.map(lambda v, g: momentum * v + rate * g, velocities, gradients)
        return (jax.tree.map(jnp.subtract, weights, velocities), velocities), loss

    @jax.jit
    def epoch(weights, order, x, y):
        start = weights, jax.tree.map(jnp.zeros_like, weights)
        return jax.lax.scan(functools.partial(step, x=x, y=y), start, order.reshape(-1, batch))

    x, y, rng = jnp.asarray(x), jnp.asarray(y), np.random.default_rng(0)
    return Trial(
        lambda: jax.block_until_ready(epoch(weights, rng.permutation(len(x)), x, y)),
        lambda: epoch(weights, np.arange(steps_checked * batch), x, y)[1],
    )


def lab(count):
    import jax

    x, y, _, _ = dl.datasets.mnist(layout="cnn")
    cnn = toolbox_cnn.network(toolbox_cnn.LAB, "s", x, y)

    def forward(weights, a):
        for k, b in weights[:-1]:
            a = jax.nn.sigmoid(
                jax.lax.conv_general_dilated(a, k, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")) + b
            )
            N, H, W, C = a.shape
            a = a.reshape(N, H // 2, 2, W // 2, 2, C).mean(axis=(2, 4))
        return jax.nn.sigmoid(a.transpose(0, 3, 2, 1).reshape(len(a), -1) @ weights[-1][0] + weights[-1][1])

    weights = [(c.k[:, :, ::-1, ::-1].transpose(2, 3, 0, 1), c.b) for c in cnn.layers if c.type == "c"]
    images = np.moveaxis(x, -1, 0)[:count, :, :, None]
    return jax_trial(forward, [*weights, (cnn.ffW.T, cnn.ffb)], images, y.T[:count], 50, 1, 0, 5)


def two_layers():
    import jax

    x, y, _, _ = dl.datasets.mnist(layout="nn")
    net = dl.nnsetup([784, 100, 10], seed=0)

    def forward(weights, a):
        (w1, b1), (w2, b2) = weights
        return jax.nn.sigmoid(1.7159 * jax.numpy.tanh((a @ w1 + b1) * (2 / 3)) @ w2 + b2)

    return jax_trial(forward, [(W[:, 1:].T, W[:, 0]) for W in net.W], x, y, 100, net.learningRate, net.momentum, 3)


our_lab = functools.partial(toolbox_cnn.training, None, toolbox_cnn.LAB, "s", 50, 15_000, 1.0, np.asarray)
our_two_layers = functools.partial(toolbox_nn.training, None, [784, 100, 10], 100, 60_000)

WORKLOADS = [
    Workload("beside JAX, lab network", our_lab, {"JAX scan": lambda: lab(15_000)}, 0.8),
    Workload("beside JAX, 784-100-10", our_two_layers, {"JAX scan": two_layers}, 0.8),
]
