"""Several CPU devices. That is set before JAX starts, so each test has its own process."""

import os
import subprocess
import sys

import pytest

from metalearn import METHODS

SAME_UPDATE = """
import chex, jax, optax
from metalearn import data, from_linen, maml, nets, ops, training
from metalearn.training.sharding import replicate

learner = maml(from_linen(nets.MLP((4, 1))), ops.squared_error, 0.05, 2)
sampler, key, sgd = data.function_episodes(), jax.random.key(0), optax.sgd(1.0)
params, tasks = learner.init(key, sampler(key)), training.sample_tasks(sampler, 4)
steps = (training.meta_step(learner, sgd, devices=jax.devices()[:n]) for n in (1, 2))
results = (jax.device_get(jax.jit(step)(params, sgd.init(params), key, tasks)) for step in steps)
chex.assert_trees_all_close(*results, rtol=1e-4, atol=1e-5)

copies = replicate(jax.numpy.ones(2**20), jax.devices()).addressable_shards
print(len({copy.data.unsafe_buffer_pointer() for copy in copies}), "of", len(copies))
"""
EVERY_METHOD = """
import sys, jax, numpy as np, optax
from metalearn import Episode, Examples, Recipe, training
from metalearn.nets import conv
from metalearn.training.sharding import replicate

conv._LARGE_IMAGE = 1
examples = Examples(np.zeros((4, 4, 4, 3), np.float32), np.arange(4) % 2)
task = Episode(examples, examples, np.ones(3, np.float32))
key, sgd = jax.random.key(0), optax.sgd(1.0)
tasks = jax.tree.map(lambda leaf: np.stack([leaf] * 4), task)
for method in sys.argv[1:]:
    learner = Recipe(method=method, ways=2, labels=3, channels=(2,), features=2).build()
    shapes = jax.eval_shape(learner.init, key, task)
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    step = training.meta_step(learner, sgd, chunk_size=1, devices=jax.devices())
    jax.jit(step).trace(*replicate((params, sgd.init(params), key, tasks), jax.devices()))
    print(method)
"""


def printed(program, *arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "JAX_NUM_CPU_DEVICES"}
    environment |= {"JAX_PLATFORMS": "cpu", **variables}
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.check_output(command, env=environment, text=True)


@pytest.mark.scripts
def test_devices_share_the_data_and_keep_their_inner_gradients_apart():
    assert printed(SAME_UPDATE, JAX_NUM_CPU_DEVICES="2") == "1 of 2\n"


@pytest.mark.scripts
def test_every_method_takes_weights_that_are_already_on_the_devices():
    methods = [name for name in METHODS if not name.startswith(("cnp", "lnp"))]
    assert printed(EVERY_METHOD, *methods, JAX_NUM_CPU_DEVICES="2").split() == methods
