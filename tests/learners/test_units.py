"""Heads on features in natural units: float32 against float64, under shifts and scales."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import spatial, special

import metalearn as ml
from metalearn import Episode, Examples, nets, ops
from metalearn.ops.least_squares import ridge_head

KEY = jax.random.key(0)
IDENTITY = ml.Model(lambda key, x: {}, lambda params, x, key=None: x)
UNITS = {
    "plain": lambda x: x,
    "shifted": lambda x: x + 1e4,
    "large": lambda x: x * 1e5,
    "small": lambda x: x * 1e-8,
    "one column": lambda x: x * np.where(np.arange(x.shape[1]) == 2, 1e6, 1),
    "graded": lambda x: x * np.logspace(-3, 9, x.shape[1]),
    "twins": lambda x: np.column_stack([x[:, 3:], 1e4 * x[:, [0, 0, 1]]]),
}


def task(units, width, classes=3):
    """Twelve examples, of which the first and last are padding, and 30 queries."""
    rng, y = np.random.default_rng(0), np.arange(42, dtype=np.int32) % classes
    x = np.float32(
        UNITS[units](rng.normal(size=(classes, width))[y] + rng.normal(size=(42, width)))
    )
    return Episode(Examples(x[:12], y[:12], np.arange(12) % 11 > 0), Examples(x[12:], y[12:]))


def compiled(learner):
    @jax.jit
    def run(params, episode):
        solution, _ = learner.adapt(params, KEY, episode.support)
        gradient, _ = jax.grad(learner.loss, has_aux=True)(params, KEY, episode)
        return learner.predict(params, solution, episode.query.x), gradient

    return run


@functools.cache
def head(name, ways, width):
    """On a layer that starts as the identity, so that gradients reach the features."""
    model = ml.Model(lambda key, x: jnp.ones((1, width)), lambda w, x, key=None: w * x)
    loss = ops.cross_entropy if ways else lambda outputs, y: ops.squared_error(outputs, y * 1.0)
    learner = getattr(ml, name)(model, loss, ways=ways)
    return functools.partial(compiled(learner), learner.init(KEY, task("plain", width)))


def real(examples):
    return np.float64(examples.x[examples.mask]), examples.y[examples.mask]


def ridge_in_float64(x, y, queries, penalty=10):
    design = np.concatenate([x - x.mean(0), penalty**0.5 * np.eye(x.shape[1])])
    q, r = np.linalg.qr(design)
    return (queries - x.mean(0)) @ np.linalg.solve(r, q[: len(x)].T @ (y - y.mean(0))) + y.mean(0)


@pytest.mark.parametrize("units", UNITS)
def test_prototypes_give_the_distances_probabilities_and_never_an_absent_class(units):
    episode = task(units, 20)
    (x, y), (logits, gradient) = real(episode.support), head("protonet", 4, 20)(episode)
    means = [x[y == c].mean(0) for c in range(3)]
    expected = special.softmax(-(spatial.distance.cdist(episode.query.x, means) ** 2) / 10, 1)
    np.testing.assert_allclose(special.softmax(logits, 1)[:, :3], expected, atol=5e-3)
    assert (logits[:, 3] < logits[:, :3].min(1)).all()
    chex.assert_tree_all_finite(gradient)


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("width", [5, 11, 40])
@pytest.mark.parametrize("ways", [None, 4])
def test_ridge_gives_the_least_squares_fit(ways, width, units):
    episode = task(units, width)
    (x, y), (found, gradient) = real(episode.support), head("ridge", ways, width)(episode)
    expected = ridge_in_float64(x, 10 * np.eye(3)[y] if ways else y, episode.query.x)
    found = found[:, :3] if ways else found
    np.testing.assert_allclose(found, expected, atol=3e-3 * abs(expected).max())
    chex.assert_tree_all_finite(gradient)


@pytest.mark.parametrize("width", [5, 40])
def test_ridges_gradient_is_right_for_huge_columns_and_beside_an_ordinary_task(width):
    episodes = [task(units, width) for units in ("plain", "one column", "large", "graded")]
    direction = np.random.default_rng(1).normal(size=(12, width))

    def total(step, episode):
        x, y, mask = episode.support
        fit = ridge_head(x * (1 + step * direction), y * 1.0, mask, jnp.log(10) + step)
        return jnp.square(episode.query.x @ fit["kernel"] + fit["bias"]).sum()

    def exact(step, episode):
        x, y = real(episode.support._replace(x=episode.support.x * (1 + step * direction)))
        return np.square(ridge_in_float64(x, y, episode.query.x, 10 * np.exp(step))).sum()

    batch = jax.tree.map(lambda *parts: np.stack(parts), *episodes)
    found = jax.jit(jax.vmap(jax.grad(total), (None, 0)))(0.0, batch)
    expected = [(exact(1e-5, e) - exact(-1e-5, e)) / 2e-5 for e in episodes]
    np.testing.assert_allclose(found, expected, rtol=5e-3)


def test_a_batch_of_ordinary_tasks_does_not_pay_for_ridges_slower_way():
    def fit(x):
        return ridge_head(x, x[:, 0], jnp.ones(3, bool), 0.0)

    assert "cond" in {
        e.primitive.name for e in jax.make_jaxpr(jax.vmap(fit))(np.ones((2, 3, 5))).eqns
    }


@functools.cache
def regions(ridge):
    learner = ops.by_regions(lambda m: ml.maml(m, ops.cross_entropy, 0.0), IDENTITY, ridge=ridge)
    return functools.partial(compiled(learner), learner.init(KEY, task("plain", 20, 2)))


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("ridge", [False, True])
def test_regions_score_by_the_place_between_the_class_means(ridge, units):
    episode = task(units, 20, 2)
    (x, y), (logits, gradient) = real(episode.support), regions(ridge)(episode)
    means = np.stack([x[y == c].mean(0) for c in (0, 1)])
    rows = np.concatenate([means, episode.query.x])
    place = ridge_in_float64(x, y, rows, 20) if ridge else rows @ (means[1] - means[0])
    if units == "small" and ridge:  # Its intercept would swamp even float64.
        place = rows @ (means[1] - means[0])
    expected = 4 * (place[2:] - place[:2].mean()) / (place[1] - place[0])
    np.testing.assert_allclose(np.diff(logits)[:, 0], expected, atol=3e-3 * abs(expected).max())
    chex.assert_tree_all_finite(gradient)


def test_regions_know_nothing_of_examples_that_are_all_equal():
    episode = task("shifted", 20, 2)
    same = episode.support._replace(x=episode.support.x[:1].repeat(12, 0))
    logits, gradient = regions(False)(episode._replace(support=same))
    assert not logits.any()
    chex.assert_tree_all_finite(gradient)


def generating(name):
    encoder, generator = nets.TaskEncoder(2, (4,), ()), ml.from_linen(nets.Generator((4,)))
    common = IDENTITY, ops.cross_entropy
    if name == "versa":
        return ml.versa(*common, generator, ways=4, samples=2)
    if name == "leo":
        relations = ml.from_linen(nets.RelationEncoder(2, (4,), (4,)))
        return ml.leo(*common, relations, generator, ways=4, latent_steps=1, inner_steps=1)
    encoders = [encoder] if name == "vmaml" else [encoder.clone(components=2), encoder]
    parts = *map(ml.from_linen, encoders), generator
    return getattr(ml, name)(*common, *parts, ways=4, label_input=False)


@pytest.mark.parametrize("name", ["versa", "leo", "vmaml", "vmaml_mixture"])
def test_a_generated_head_is_its_float64_self_and_never_names_an_absent_class(name, monkeypatch):
    normal = jax.random.normal
    monkeypatch.setattr(
        jax.random, "normal", lambda key, shape, dtype=float: normal(key, shape, "f4").astype(dtype)
    )
    learner = generating(name)
    params, run = jax.jit(learner.init)(KEY, task("plain", 6)), compiled(learner)

    def widened(leaf):
        return np.float64(leaf) if leaf.dtype == "f4" else leaf

    @jax.jit
    def exact(params, episode):
        return learner.predict(
            params, learner.adapt(params, KEY, episode.support)[0], episode.query.x
        )

    for units in ("plain", "shifted", "large", "small", "one column"):
        logits, gradient = jax.device_get(run(params, task(units, 6)))
        with jax.enable_x64():
            expected = np.asarray(exact(*jax.tree.map(widened, (params, task(units, 6)))))[:, :3]
        tolerance = 3e-3 * abs(expected).max()
        np.testing.assert_allclose(logits[:, :3], expected, atol=tolerance, err_msg=units)
        assert (logits[:, 3] < logits[:, :3].min(1)).all()
        chex.assert_tree_all_finite(gradient)


@pytest.mark.parametrize(("shift", "scale"), [(1e4, 1), (0, 1e6), (0, 1e-8)])
def test_region_features_do_not_depend_on_the_tokens_units(shift, scale):
    tokens = np.random.default_rng(0).normal(size=(40, 5, 4)) * [8, 4, 2, 1]

    def features(x):
        return abs(nets.RegionFeatures(2).init_with_output(KEY, np.float32(x))[0])

    np.testing.assert_allclose(features(tokens * scale + shift), features(tokens), atol=2e-3)


def test_the_whitened_axes_do_not_depend_on_rounding():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(2000, 64)) * np.linspace(1, 8, 64))
    network = ml.Features(ml.Model(lambda key, x: {}, lambda params, x, key=None: x), known=2)
    params = network.init(jax.random.key(0), x)
    one, other = (network.apply(network.whitened(params, rows), x) for rows in (x, x[::-1]))
    np.testing.assert_allclose(one, other, atol=0.02)
