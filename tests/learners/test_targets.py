"""Losses whose `y` is a tree, or is absent."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import metalearn as ml
from metalearn import Episode, Examples, InputError, Model, ops, testing, training

KEY = jax.random.key(0)
SHIFT = Model(lambda key, x: {"centre": jnp.ones(2)}, lambda p, x, key=None: x - p["centre"][None])
CASES = {
    "absent": (lambda x: None, lambda outputs, y: jnp.square(outputs).sum(1)),
    "tree": (
        lambda x: {"weight": 1 + jnp.square(x[:, 0]) / 10, "more": (0 * x, jnp.arange(len(x)))},
        lambda outputs, y: y["weight"] * jnp.square(outputs - y["more"][0]).sum(1),
    ),
}


def cloud(targets):
    def task(key):
        noise = jax.random.normal(key, (8, 2))
        x = -3 + noise[:1] + 0.1 * noise[1:]
        return Episode(Examples(x[:4], targets(x[:4])), Examples(x[4:], targets(x[4:])))

    return task


@pytest.mark.parametrize("case", CASES)
def test_maml_keeps_the_contract_and_learns(case):
    targets, loss = CASES[case]
    learner, task = ml.maml(SHIFT, loss, inner_lr=0.1), cloud(targets)
    tasks = training.sample_tasks(task, 16)
    two = [jax.tree.map(lambda leaf, i=i: np.asarray(leaf)[i], tasks) for i in range(2)]
    testing.check_learner(learner, two, skip={"jit", "vmap"})

    _, params = ml.train(learner, task, optax.adam(0.2), steps=100, batch_size=8, progress=False)
    score = training.query_score(learner, loss)
    before, after = (
        ml.evaluate(score, p, tasks)["loss"] for p in (learner.init(KEY, two[0]), params)
    )
    assert after.mean < before.mean / 5


@pytest.mark.parametrize("build", [ml.reptile, ml.implicit_maml, ml.platipus, ml.maml_plus_plus])
@pytest.mark.parametrize("case", CASES)
def test_other_learners_pass_y_to_the_loss_as_it_is(build, case):
    targets, loss = CASES[case]
    seen = []
    learner = build(
        SHIFT, lambda outputs, y: seen.append(jax.tree.structure(y)) or loss(outputs, y)
    )
    task = jax.eval_shape(cloud(targets), KEY)
    jax.eval_shape(lambda task: learner.loss(learner.init(KEY, task), KEY, task), task)
    assert set(seen) == {jax.tree.structure(task.support.y)}


@pytest.mark.parametrize("y", [None, {"label": np.arange(2)}])
@pytest.mark.parametrize(
    "learner",
    [
        ml.maml(SHIFT, ops.squared_error),
        ml.protonet(SHIFT, ops.cross_entropy, ways=2),
        ml.ridge(SHIFT, ops.squared_error),
    ],
)
def test_what_needs_an_array_says_so(learner, y):
    support = Examples(np.ones((2, 2), "f"), y)
    with pytest.raises(InputError, match="needs y as one array"):
        learner.adapt(learner.init(KEY, Episode(support, support)), KEY, support)


@pytest.mark.parametrize(
    ("y", "message"),
    [({"a": np.ones(2), "b": np.ones(3)}, r"y\['b'\] has shape \(3,\)"), ({"a": 1.0}, "scalar")],
)
def test_a_leaf_of_the_wrong_shape_is_named(y, message):
    with pytest.raises(InputError, match=message):
        ops.clear_padding(Examples(np.ones((2, 2)), y))
