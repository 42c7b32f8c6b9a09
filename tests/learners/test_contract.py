"""What every learner promises. A new learner joins by an entry in CASES."""

import functools
import json
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from metalearn import Episode, Examples, Recipe, from_linen, maml, nets, ops
from metalearn.training.storage import layout

SMALL = {"hidden": (8,), "width": 16, "latent": 3}
IMAGES = {"ways": 3, "channels": (4,), "strided": True, "width": 16, "latent": 3, "inner_lr": 0.1}
CASES = {
    "maml": Recipe(method="maml", inner_steps=2, **SMALL),
    "maml-images": Recipe(method="maml", **IMAGES),
    "anil-meta-sgd": Recipe(method="maml", adapted="head", learn_inner_lr=True, **SMALL),
    "maml-adam": maml(
        from_linen(nets.MLP((8, 1))),
        ops.squared_error,
        inner_steps=2,
        inner_optimizer=optax.adam(0.01, eps_root=1e-6),
    ),
    "vmaml_wo": Recipe(method="vmaml_wo", **SMALL),
    "vmaml_info_star": Recipe(method="vmaml_info_star", **SMALL),
    "vmaml_info": Recipe(method="vmaml_info", **SMALL),
    "vmaml_info-images": Recipe(method="vmaml_info", **IMAGES),
    "vmaml_mixture_wo": Recipe(method="vmaml_mixture_wo", candidates=3, **SMALL),
    "vmaml_mixture-images": Recipe(method="vmaml_mixture", **IMAGES),
    "platipus": Recipe(method="platipus", inner_steps=2, **SMALL),
    "leo": Recipe(method="leo", latent_steps=2, **SMALL),
    "leo-images": Recipe(method="leo", latent_steps=1, **IMAGES),
    "versa": Recipe(method="versa", **IMAGES),
    "protonet": Recipe(method="protonet", **IMAGES),
    "ridge": Recipe(method="ridge", **SMALL),
    "ridge-images": Recipe(method="ridge", **IMAGES),
}
VERSION_1 = json.loads(Path(__file__).with_name("params_v1.json").read_text())
KEY = jax.random.key(0)
close = functools.partial(chex.assert_trees_all_close, rtol=1e-3, atol=2e-5)


def make_episode(seed, images):
    """Support classes have 1, 3 and 7 shots."""
    rng = np.random.default_rng(seed)

    def examples(labels):
        x = rng.random((len(labels), 4, 4, 1) if images else (len(labels), 1), np.float32)
        return Examples(x, np.int32(labels) if images else np.sin(3 * x + seed))

    side = np.eye(3, dtype=np.float32)[seed % 3]
    return Episode(examples([0] + [1] * 3 + [2] * 7), examples([0, 1, 2, 1]), side)


def pad(examples):
    """Puts rows of NaN, or of impossible labels, before and after the real ones."""

    def padded(a):
        junk = np.full((2, *a.shape[1:]), np.nan if a.dtype == np.float32 else 99, a.dtype)
        return np.concatenate([junk, a, junk])

    return Examples(
        padded(examples.x), padded(examples.y), np.pad(np.ones(len(examples.y), bool), 2)
    )


class Case:
    def __init__(self, spec):
        self.images = getattr(spec, "ways", None) is not None
        self.learner = spec.build() if isinstance(spec, Recipe) else spec
        self.episode = make_episode(0, self.images)
        # Zero-initialised weights would hide what the networks below them do.
        rng = np.random.default_rng(0)
        self.params = jax.tree.map(
            lambda p: np.float32(p + 0.05 * rng.standard_normal(p.shape)),
            jax.device_get(jax.jit(self.learner.init)(KEY, self.episode)),
        )
        self.traces = 0
        self.run = jax.jit(self.outputs)
        self.gradient = jax.jit(jax.value_and_grad(self.learner.loss, has_aux=True))

    def outputs(self, params, key, episode):
        self.traces += 1
        solution, info = self.learner.adapt(params, key, episode.support, episode.side)
        return self.learner.predict(params, solution, episode.query.x), solution, info


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(CASES[request.param])


def test_params_saved_by_version_1_keep_their_names_and_meaning(case, request):
    stored = VERSION_1[request.node.callspec.id]
    assert layout(case.params) == stored["layout"]
    params = jax.tree.map(
        lambda p: np.float32(0.3 * np.cos(np.arange(p.size) ** 2 + p.size).reshape(p.shape)),
        case.params,
    )
    close(case.run(params, KEY, case.episode)[0], np.float32(stored["outputs"]))


def test_one_trace_serves_every_task_and_key(case):
    case.run(case.params, KEY, case.episode)
    traces = case.traces
    for seed in range(1, 4):
        case.run(case.params, jax.random.key(seed), make_episode(seed, case.images))
    assert case.traces == traces


def test_solution_is_arrays_and_info_is_flat(case):
    _, solution, info = case.run(case.params, KEY, case.episode)
    (loss, loss_info), _ = case.gradient(case.params, KEY, case.episode)
    assert loss.shape == ()
    for value in [*jax.tree.leaves(solution), *info.values(), *loss_info.values()]:
        assert isinstance(value, jax.Array)


def test_jit_equals_eager(case):
    close(case.run(case.params, KEY, case.episode), case.outputs(case.params, KEY, case.episode))


def test_vmap_equals_a_loop(case):
    episodes = [make_episode(seed, case.images) for seed in range(3)]
    keys = jax.random.split(KEY, 3)

    def both(key, episode):
        return case.outputs(case.params, key, episode), case.learner.loss(case.params, key, episode)

    batched = jax.jit(jax.vmap(both))(keys, jax.tree.map(lambda *a: np.stack(a), *episodes))
    for i, (key, episode) in enumerate(zip(keys, episodes, strict=True)):
        alone = case.run(case.params, key, episode), case.gradient(case.params, key, episode)[0]
        close(jax.tree.map(lambda a, i=i: np.asarray(a)[i], batched), alone)


def test_gradients_are_finite_and_reach_every_network(case):
    _, grads = case.gradient(case.params, KEY, case.episode)
    chex.assert_tree_all_finite(grads)
    for name, part in grads.items():
        assert any(np.any(leaf) for leaf in jax.tree.leaves(part)), name


def test_padding_changes_no_result_and_no_gradient(case):
    episode = case.episode
    padded = episode._replace(support=pad(episode.support))
    close(case.run(case.params, KEY, padded), case.run(case.params, KEY, episode))
    padded = padded._replace(query=pad(episode.query))
    close(case.gradient(case.params, KEY, padded), case.gradient(case.params, KEY, episode))


def test_support_order_does_not_matter(case):
    order = np.random.default_rng(0).permutation(len(case.episode.support.y))
    shuffled = case.episode._replace(support=jax.tree.map(lambda a: a[order], case.episode.support))
    close(case.run(case.params, KEY, shuffled), case.run(case.params, KEY, case.episode))


def test_a_query_scores_the_same_alone_and_among_outliers(case):
    _, solution, _ = case.run(case.params, KEY, case.episode)
    query = case.episode.query.x[:1]
    crowd = np.concatenate([query, np.full((50, *query.shape[1:]), 100, np.float32)])
    predict = jax.jit(case.learner.predict)
    close(predict(case.params, solution, crowd)[:1], predict(case.params, solution, query))


def test_the_support_set_matters(case):
    other = case.episode._replace(support=make_episode(1, case.images).support)
    before, after = (case.run(case.params, KEY, e)[0] for e in (case.episode, other))
    assert not np.allclose(before, after)


def test_no_label_is_a_label_of_zeros(case):
    none, zeros = (case.episode._replace(side=s) for s in (None, np.zeros(3, np.float32)))
    close(case.run(case.params, KEY, none), case.run(case.params, KEY, zeros))


def test_mismatched_rows_are_refused(case):
    support = case.episode.support
    with pytest.raises(ValueError, match="y has 3 rows"):
        case.learner.adapt(case.params, KEY, Examples(support.x, jnp.asarray(support.y[:3])))
