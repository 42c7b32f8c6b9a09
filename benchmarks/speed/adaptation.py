"""Test-time forms: `adapt` on a batch of tasks that are already drawn."""

from typing import Any

import jax
import jax.numpy as jnp

import metalearn
from metalearn import Learner, Recipe, data, training

from . import ours
from .worker import Job
from .workloads import SIZES

_BATCHES = 16


def recipe(method: str = "vmaml_info") -> Recipe:
    return Recipe(method=method, loss="absolute", inner_lr=0.002)


def maml(job: Job, inner_steps: int, plain: bool = False) -> None:
    """MAML on sinusoids. With `plain`, under JAX's own `jit` and `vmap`."""
    learner = ours.sinusoid_maml(inner_steps)
    params = jax.jit(lambda key: learner.init(key, ours.sinusoids()(key)))(jax.random.key(0))
    _adapt(job, learner, params, ours.sinusoids(), plain)


def vmaml(job: Job, method: str, worst: bool = False) -> None:
    """The case's VMAML on labelled tasks. With `worst`, its classifier accepts no draw."""
    params = metalearn.load(job.folder / "model").params
    if worst:
        params["classifier"] = jax.tree.map(jnp.zeros_like, params["classifier"])
    learner = recipe(method).build()
    _adapt(job, learner, params, data.function_episodes())


def _adapt(
    job: Job, learner: Learner, params: Any, sampler: ours.Sampler, plain: bool = False
) -> None:
    count = SIZES.get(job.workload, SIZES["sinusoid"]).tasks

    def adapt(params: Any, tasks: Any) -> Any:
        def one(task: Any) -> Any:
            return learner.adapt(params, *task)

        return jax.vmap(one)(tasks) if plain else training.map_tasks(one, tasks)

    drawn = (training.sample_tasks(sampler, count, seed=seed) for seed in range(_BATCHES))
    batches = [
        (jax.random.split(jax.random.key(seed), count), tasks.support, tasks.side)
        for seed, tasks in enumerate(drawn)
    ]
    example = jax.device_put((params, batches[0]))
    params = example[0]
    job.start()
    compiled = jax.jit(adapt) if plain else training.compile_on_cores(adapt, *example)
    infos = jax.device_get([compiled(params, batch)[1] for batch in batches])
    for name in {"accepted", "tries"} & set(infos[0]):
        job.notes[name] = sum(float(info[name].mean()) for info in infos) / _BATCHES
    while True:
        job.lap(_BATCHES)
        for batch in batches:
            jax.block_until_ready(compiled(params, batch))
