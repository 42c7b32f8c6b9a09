"""Forms in JAX without this library."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from . import arithmetic
from .worker import Job
from .workloads import INNER_LR, MATRICES, OUTER_LR, SIZES

Weights = dict[str, Array]

_STEPS_PER_CALL = 1000


def train(job: Job) -> None:
    """The sinusoid's step, with its sampling and Adam, a thousand times in one `lax.scan`."""
    optimizer, (tasks, shots, queries, *_) = optax.adam(OUTER_LR), SIZES["sinusoid"]

    def step(state: Any, key: Array) -> tuple[Any, Array]:
        weights, opt_state = state
        u = jax.random.uniform(key, (tasks, 2 + shots + queries, 1))
        x = 10 * u[:, 2:] - 5
        y = (0.1 + 4.9 * u[:, :1]) * jnp.sin(x - jnp.pi * u[:, 1:2])
        batch = x[:, :shots], y[:, :shots], x[:, shots:], y[:, shots:]
        loss, gradient = jax.value_and_grad(_meta_loss)(weights, *batch)
        updates, opt_state = optimizer.update(gradient, opt_state)
        return (optax.apply_updates(weights, updates), opt_state), loss

    @jax.jit
    def advance(state: Any, key: Array) -> tuple[Any, Array]:
        key, subkey = jax.random.split(key)
        state, losses = lax.scan(step, state, jax.random.split(subkey, _STEPS_PER_CALL))
        return (state, key), losses.mean()

    weights = job.arrays("weights")
    loss, gradient = jax.jit(jax.value_and_grad(_meta_loss))(weights, *job.arrays("batch").values())
    job.check(loss=loss, gradient=np.concatenate([gradient[name].ravel() for name in weights]))
    job.notes["flops"] = arithmetic.step_flops("sinusoid")
    carry = (weights, optimizer.init(weights)), jax.random.key(0)
    job.start()
    while True:
        carry, _ = jax.block_until_ready(advance(*carry))
        job.lap(_STEPS_PER_CALL)


def matmul(job: Job, dtype: str) -> None:
    """One product with float32 sums."""
    m, k, n = MATRICES
    a, b = (jax.random.normal(jax.random.key(0), shape, dtype) for shape in ((m, k), (k, n)))
    product = jax.jit(lambda a, b: jnp.dot(a, b, preferred_element_type=jnp.float32))
    job.notes |= {"flops": 2 * m * k * n, "dtype": dtype}
    job.start()
    while True:
        product(a, b).block_until_ready()
        job.lap()


def _loss(weights: Weights, x: Array, y: Array) -> Array:
    for layer in ("Dense_0", "Dense_1"):
        x = jax.nn.relu(x @ weights[f"{layer}/kernel"] + weights[f"{layer}/bias"])
    return jnp.square(x @ weights["head/kernel"] + weights["head/bias"] - y).mean()


def _meta_loss(weights: Weights, *batch: Array) -> Array:
    def task_loss(x: Array, y: Array, query_x: Array, query_y: Array) -> Array:
        gradient = jax.grad(_loss)(weights, x, y)
        adapted = jax.tree.map(lambda w, g: w - INNER_LR * g, weights, gradient)
        return _loss(adapted, query_x, query_y)

    return jax.vmap(task_loss)(*batch).mean()
