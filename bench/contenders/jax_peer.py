"""JAX: batch assembly, gradients and Adam in one jitted function, with the weights' buffers donated."""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import relu, sigmoid

from protocol import read_dataset, shuffled_batches, timed


class Weights:
    """Hands a model its weights in the order it asks for them, making them on the first pass, and its dropout."""

    def __init__(self, key, values=None):
        self.key = key
        self.values = [] if values is None else values
        self.used = 0

    def __call__(self, *shape, fill=None):
        if self.used == len(self.values):
            limit = (6 / (np.prod(shape[:-1]) + shape[-1])) ** 0.5
            drawn = np.random.default_rng(self.used).uniform(-limit, limit, shape)
            self.values.append((drawn if fill is None else np.full(shape, fill)).astype(np.float32))
        self.used += 1
        return jnp.asarray(self.values[self.used - 1])

    def dropout(self, value, rate):
        kept = jax.random.bernoulli(jax.random.fold_in(self.key, self.used), 1 - rate, value.shape)
        return jnp.where(kept, value / (1 - rate), 0)


def dense(weight, value, units):
    return value @ weight(value.shape[-1], units) + weight(units, fill=0)


def hidden(weight, value, *widths):
    for units in widths:
        value = relu(dense(weight, value, units))
    return value


def convolve(weight, value, filters, size, stride, padding):
    kernel = weight(size, size, value.shape[-1], filters)
    return lax.conv_general_dilated(value, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def ncf(weight, user, item):
    def embed(width):
        return weight(6040, width)[user[:, 0]], weight(3706, width)[item[:, 0]]

    deep = hidden(weight, jnp.concatenate(embed(64), 1), 128, 64, 32)
    return dense(weight, jnp.concatenate([deep, jnp.multiply(*embed(32))], 1), 2)


def lenet(weight, value):
    for filters in (20, 50):
        value = convolve(weight, value, filters, 5, 1, "VALID") + weight(filters, fill=0)
        rows, height, width, _ = value.shape
        # A maximum over a reshaped array has a much faster gradient on the CPU than reduce_window.
        value = relu(value.reshape(rows, height // 2, 2, width // 2, 2, filters).max((2, 4)))
    return dense(weight, hidden(weight, value.reshape(len(value), -1), 500), 10)


def resnet(weight, value):
    def normalised(value, filters, size, stride):
        value = convolve(weight, value, filters, size, stride, "SAME")
        return jax.nn.standardize(value, (0, 1, 2), epsilon=1e-3) * weight(filters, fill=1) + weight(filters, fill=0)

    value = relu(normalised(value, 16, 3, 1))
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        residual = normalised(relu(normalised(value, filters, 3, stride)), filters, 3, 1)
        value = relu(residual + (normalised(value, filters, 1, stride) if stride > 1 else value))
    return dense(weight, value.mean((1, 2)), 10)


def lstm(weight, tokens):
    projected = dense(weight, weight(10_000, 64)[tokens.T], 512)
    recurrent = weight(128, 512)

    def cell(state, inputs):
        output, memory = state
        admit, forget, candidate, emit = jnp.split(inputs + output @ recurrent, 4, 1)
        memory = sigmoid(forget) * memory + sigmoid(admit) * jnp.tanh(candidate)
        return (sigmoid(emit) * jnp.tanh(memory), memory), None

    zeros = jnp.zeros((len(tokens), 128))
    (output, _), _ = lax.scan(cell, (zeros, zeros), projected)
    return dense(weight, output, 2)


def transformer(weight, tokens):
    def residual(value, branch):
        normalised = jax.nn.standardize(value + weight.dropout(branch, 0.1), epsilon=1e-5)
        return normalised * weight(128, fill=1) + weight(128, fill=0)

    def attend(value):
        parts = jnp.split(dense(weight, value, 3 * 128), 3, 1)
        mixed = jax.nn.dot_product_attention(*(part.reshape(*tokens.shape, 4, 32) for part in parts))
        return dense(weight, mixed.reshape(value.shape), 128)

    # With the tokens of all rows along one axis, the weights' gradients are plain products.
    value = weight(8000, 128)[tokens.ravel()]
    for _ in range(2):
        value = residual(value, attend(value))
        value = residual(value, dense(weight, jax.nn.gelu(dense(weight, value, 512), approximate=False), 128))
    return dense(weight, value.reshape(*tokens.shape, 128).mean(1), 2)


MODELS = {
    "mlp": lambda weight, value: dense(weight, hidden(weight, value, 128, 64), 2),
    "wide": lambda weight, value: dense(weight, hidden(weight, value, 1024, 512), 10),
    "ncf": ncf,
    "lenet": lenet,
    "resnet": resnet,
    "lstm": lstm,
    "transformer": transformer,
}


def main(name, folder):
    workload, inputs, labels = read_dataset(folder)
    model = MODELS[name]
    adamw = workload.get("adamW")
    key = jax.random.key(1)
    initial = Weights(key)
    jax.eval_shape(partial(model, initial), *(values[:1] for values in inputs))

    def objective(weights, batch, targets, count):
        scores = jax.nn.log_softmax(model(Weights(jax.random.fold_in(key, count.astype(np.uint32)), weights), *batch))
        return -jnp.take_along_axis(scores, targets[:, None], 1).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(state, data, rows):
        weights, means, squares, count = state
        *batch, targets = (values[rows] for values in data)
        loss, gradients = jax.value_and_grad(objective)(weights, batch, targets, count)
        if adamw:
            norm = jnp.sqrt(sum(jnp.vdot(gradient, gradient) for gradient in gradients))
            gradients = [gradient * jnp.minimum(1, adamw["clipNorm"] / norm) for gradient in gradients]
            weights = [w * (1 - workload["learningRate"] * adamw["weightDecay"]) for w in weights]
        count += 1
        rate = workload["learningRate"] * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        means = [0.9 * mean + 0.1 * gradient for mean, gradient in zip(means, gradients)]
        squares = [0.999 * square + 0.001 * gradient**2 for square, gradient in zip(squares, gradients)]
        weights = [w - rate * mean / (jnp.sqrt(square) + 1e-8) for w, mean, square in zip(weights, means, squares)]
        return (weights, means, squares, count), loss

    def zeros():
        return [np.zeros_like(values) for values in initial.values]

    state = jax.device_put((initial.values, zeros(), zeros(), np.float32(0)))
    data = jax.device_put([*inputs, labels])
    batches = shuffled_batches(len(labels), workload["batchSize"])

    def step():
        nonlocal state
        state, loss = update(state, data, next(batches).astype(np.int32))
        return loss

    print("{}", flush=True)
    for line in sys.stdin:
        print(timed(step, int(line)), flush=True)


main(*sys.argv[1:])
