"""Conv4 and ResNet-12, and the recipes that have them."""

import chex
import jax
import numpy as np
import optax
import pytest

import metalearn as ml
from metalearn import Episode, Examples, InputError, Recipe, data, nets, ops, training

KEY = jax.random.key(0)
SMALL = {"ways": 3, "architecture": "conv4", "channels": (6, 6)}


@pytest.fixture(scope="module")
def classes():
    """Each of 12 classes is a pattern of 4 × 4 pixels under noise. Four are for testing."""
    rng, labels = np.random.default_rng(0), np.arange(240) % 12
    images = rng.integers(40, 215, (12, 4, 4, 3))[labels] + rng.integers(-40, 40, (240, 4, 4, 3))
    names, split = tuple("abcdefghijkl"), np.int8([0] * 8 + [2] * 4)
    return data.ClassSet(np.uint8(images), labels, names, split)


def episodes(classes, split):
    return data.class_set_episodes(classes, split, ways=3, shots=2, queries=4)


def accuracy(learner, params, classes):
    tasks = training.sample_tasks(episodes(classes, "test"), 16)
    return ml.evaluate(training.query_score(learner, ops.accuracy), params, tasks)["loss"].mean


@pytest.mark.parametrize(
    ("network", "size", "features", "weights"),
    [(nets.Conv4(), 84, 1600, 112_832), (nets.ResNet12(), 32, 640, 12_424_320)],
)
def test_the_networks_have_their_published_sizes(network, size, features, weights):
    outputs, variables = jax.eval_shape(network.init_with_output, KEY, np.ones((2, size, size, 3)))
    assert (outputs.shape, optax.tree.size(variables["params"])) == ((2, features), weights)
    with pytest.raises(InputError, match="16 pixels a side"):
        network.init(KEY, np.ones((2, 8, 8, 3)))


def test_running_statistics_are_the_average_of_the_queries(classes):
    learner, tasks = Recipe(method="protonet", **SMALL).build(), episodes(classes, "train")
    batch = training.sample_tasks(tasks, 2)
    start = jax.jit(learner.init)(KEY, jax.tree.map(lambda leaf: leaf[0], batch))
    sgd = optax.sgd(0.1)
    params, _, info = jax.jit(training.meta_step(learner, sgd))(start, sgd.init(start), KEY, batch)
    assert set(info) == {"loss", "query_loss", "gradient_norm"}
    kernel = start["model"]["params"]["Conv_0"]["kernel"]
    first = np.stack([ops.conv2d(x - 0.5, kernel) for x in batch.query.x])
    expected = {
        "mean": 0.1 * first.mean((0, 1, 2, 3)),
        "var": 0.9 + 0.1 * first.var((1, 2, 3)).mean(0),
    }
    chex.assert_trees_all_close(params["model"]["batch_stats"]["BatchNorm_0"], expected, atol=1e-5)


def test_a_saved_model_with_running_statistics_has_learned_and_leaks_nothing(classes, tmp_path):
    recipe, tasks = Recipe(method="protonet", **SMALL), episodes(classes, "train")
    _, params = ml.train(recipe.build(), tasks, optax.adam(0.01), steps=60, batch_size=1)
    ml.save(tmp_path, params, recipe=recipe)
    learner, params = ml.load(tmp_path)
    assert accuracy(learner, params, classes) > 0.85
    x = np.float32(classes.images[:3] / 255)
    solution, _ = jax.jit(learner.adapt)(params, KEY, Examples(x, np.arange(3)))
    calm, wild = (
        jax.jit(learner.predict)(params, solution, x * np.float32([1, k, k]).reshape(3, 1, 1, 1))
        for k in (1, 50)
    )
    np.testing.assert_allclose(calm[0], wild[0], atol=1e-5)


def test_pretraining_measures_the_statistics_and_maml_adapts_its_network(classes):
    recipe = Recipe(method="class_means", **SMALL, known=8, cosine=True)
    batches = data.labelled_batches(classes, 16)
    with pytest.raises(InputError, match="untrained statistics"):
        ml.train_features(recipe.feature_network(), batches, steps=1)
    weights = ml.train_features(
        recipe.feature_network(), batches, steps=60, learning_rate=0.02, statistics="running"
    )
    seen = np.float32(classes.images[classes.labels < 8] / 255)
    first = ops.conv2d(seen - 0.5, weights["body"]["params"]["Conv_0"]["kernel"])
    found = weights["body"]["batch_stats"]["BatchNorm_0"]["var"]
    np.testing.assert_allclose(found, np.var(first, (0, 1, 2)), rtol=0.1)
    features = jax.jit(recipe.feature_network().as_model(weights).apply)(weights, seen)
    np.testing.assert_allclose(np.square(features).mean(1), 1, rtol=1e-4)
    assert weights["fixed_collections"]["0"]["rooted"]
    assert np.abs(features.mean(0)).max() < 0.3

    learner = recipe.replace(
        method="maml", adapt_features=True, head_scale=10, inner_lr=0.001, inner_steps=2
    ).build(weights)
    support = Examples(seen[:3], np.arange(3))
    params = jax.jit(learner.init)(KEY, Episode(support, support))
    assert accuracy(learner, params, classes) > 0.75
    body = jax.jit(learner.adapt)(params, KEY, support)[0]["body"]["body"]
    chex.assert_trees_all_equal(body["batch_stats"], weights["body"]["batch_stats"])
    assert (
        body["params"]["Conv_0"]["kernel"] != weights["body"]["params"]["Conv_0"]["kernel"]
    ).any()


@pytest.mark.parametrize("method", ml.registered("classification"))
def test_every_method_takes_a_network_with_batch_norm(method):
    recipe = Recipe(method=method, ways=2, architecture="conv4", channels=(2,))
    learner, examples = (
        recipe.build(),
        Examples(np.ones((4, 2, 2, 1), np.float32), np.arange(4) % 2),
    )

    def logits(episode):
        params = learner.init(KEY, episode)
        solution, _ = learner.adapt(params, KEY, episode.support, episode.side)
        return learner.predict(params, solution, episode.query.x)

    assert jax.eval_shape(logits, Episode(examples, examples, np.eye(3)[0])).shape == (4, 2)


def test_defaults_follow_the_architecture_and_the_method():
    assert Recipe(method="ridge", ways=5, architecture="resnet12").channels == (64, 160, 320, 640)
    assert Recipe(method="fine_tune", ways=5).replace(known=8).adapt_features


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"statistics": "running"}, "architecture with BatchNorm"),
        ({"architecture": "conv4", "statistics": "running", "known": 4}, "learns from episodes"),
        ({"architecture": "conv4", "strided": True}, "strided is for convnet"),
        ({"head_scale": 10, "known": 4}, "head over adapt_features"),
        ({"adapt_features": True}, "features of known"),
        ({"adapt_features": True, "tune_features": True, "known": 4}, "no tune_features"),
    ],
)
def test_settings_that_would_have_no_effect_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Recipe(method="maml", ways=5, **settings)
