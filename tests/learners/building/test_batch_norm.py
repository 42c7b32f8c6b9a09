import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import metalearn as ml
from metalearn import ops, testing, wrappers

KEY = jax.random.key(0)


class LinenNet(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.BatchNorm(use_running_average=False, name="norm")(linen.Dense(4, name="a")(x))
        return linen.Dense(2, name="b")(jnp.tanh(x))


class NNXNet(nnx.Module):
    def __init__(self, rngs):
        self.a, self.b = nnx.Linear(3, 4, rngs=rngs), nnx.Linear(4, 2, rngs=rngs)
        self.norm = nnx.BatchNorm(4, rngs=rngs)

    def __call__(self, x):
        return self.b(jnp.tanh(self.norm(self.a(x))))


class LinenTwice(linen.Module):
    @linen.compact
    def __call__(self, x):
        block = LinenNet()
        return block(x) + block(2 * x)


class NNXTwice(NNXNet):
    def __call__(self, x):
        return super().__call__(x) + super().__call__(2 * x)


class LinenScanned(linen.Module):
    """One call in the source, but a layer for each step."""

    @linen.compact
    def __call__(self, x):
        def block(module, x, _):
            return linen.BatchNorm(use_running_average=False)(linen.Dense(3)(x)), None

        axes = {"params": 0, "batch_stats": 0}
        scan = linen.scan(block, variable_axes=axes, split_rngs={"params": True}, length=2)
        return scan(self, x, None)[0]


def two_networks():
    return wrappers.stacked(first=MODELS["nnx"](), second=MODELS["linen"]())


MODELS = {"linen": lambda: ml.from_linen(LinenNet()), "nnx": lambda: ml.from_nnx(NNXNet)}


def episode(seed):
    x = np.random.default_rng(seed).normal(3, 2, (10, 3)).astype(np.float32)
    y = np.arange(10, dtype=np.int32) % 2
    return ml.Episode(ml.Examples(x[:6], y[:6]), ml.Examples(x[6:], y[6:]))


def maml(model):
    return ml.maml(model, ops.cross_entropy, 0.3)


def trace(build, model, statistics):
    """The shape of the loss."""
    learner = ml.batch_norm(build, model, statistics)
    return jax.eval_shape(lambda e: learner.loss(learner.init(KEY, e), KEY, e)[0], episode(0))


def by_hand(w, x, reference):
    """The network on `x`, normalised by the rows of `reference`."""
    hidden, others = (rows @ w["a"]["kernel"] + w["a"]["bias"][None] for rows in (x, reference))
    hidden = (hidden - others.mean(0)[None]) / jnp.sqrt(others.var(0)[None] + 1e-5)
    hidden = jnp.tanh(hidden * w["norm"]["scale"][None] + w["norm"]["bias"][None])
    return hidden @ w["b"]["kernel"] + w["b"]["bias"][None]


@pytest.mark.parametrize("statistics", ["support", "transductive"])
@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_meta_gradients_are_those_of_maml_by_hand(name, statistics):
    task, learner = episode(0), ml.batch_norm(maml, MODELS[name](), statistics)
    support, query, _ = task

    def expected(w):
        inner = jax.grad(
            lambda w: ops.cross_entropy(by_hand(w, *[support.x] * 2), support.y).mean()
        )
        w = jax.tree.map(lambda w, g: w - 0.3 * g, w, inner(w))
        logits = by_hand(w, query.x, support.x if statistics == "support" else query.x)
        return ops.cross_entropy(logits, query.y).mean(), logits

    params = learner.init(KEY, task)
    gradient, logits = jax.jit(jax.grad(expected, has_aux=True))(params["model"]["params"])
    solution, _ = jax.jit(learner.adapt)(params, KEY, support)
    chex.assert_trees_all_close(learner.predict(params, solution, query.x), logits, atol=1e-4)
    found, _ = jax.jit(jax.grad(learner.loss, has_aux=True))(params, KEY, task)
    chex.assert_trees_all_close(found["model"]["params"], gradient, atol=1e-4)
    if (name, statistics) == ("nnx", "support"):
        chex.assert_trees_all_close(ml.to_nnx(NNXNet, solution)(query.x), logits, atol=1e-4)
    elif name == "nnx":
        with pytest.raises(ml.InputError, match="statistics are untrained"):
            ml.to_nnx(NNXNet, solution)


def test_the_support_sets_statistics_keep_the_contract_under_a_head():
    model = MODELS["linen"]()
    learner = ml.batch_norm(lambda m: ml.protonet(m, ops.cross_entropy, ways=2), model, "support")
    testing.check_learner(learner, [episode(0), episode(1)], skip=["jit"])


def test_padded_queries_do_not_count_in_a_transductive_score():
    learner, task = ml.batch_norm(maml, MODELS["linen"](), "transductive"), episode(0)
    x, y, _ = task.query
    twice = ml.Examples(np.r_[x, x], np.r_[y, y], np.arange(2 * len(y)) < len(y))
    score = jax.jit(ml.training.query_score(learner, ops.cross_entropy))
    params = learner.init(KEY, task)
    found, expected = (score(params, KEY, task._replace(query=q)) for q in (twice, task.query))
    chex.assert_trees_all_close(found, expected, rtol=1e-5)


def test_the_transductive_form_breaks_only_the_independence_of_queries():
    learner = ml.batch_norm(maml, MODELS["nnx"](), "transductive")
    with pytest.raises(AssertionError) as failure:
        testing.check_learner(learner, [episode(0), episode(1)], skip=["jit"])
    assert [c for c in testing.CHECKS if f"\n{c}: " in str(failure.value)] == [
        "independent_queries"
    ]


@pytest.mark.parametrize(
    ("model", "statistics", "message"),
    [
        (lambda: ml.from_linen(linen.Dense(2)), "support", "no BatchNorm layer"),
        (lambda: ml.from_equinox(lambda key: eqx.nn.Linear(3, 2, key=key)), "support", "stored"),
        (lambda: ml.from_linen(LinenTwice()), "support", "called twice"),
        (lambda: ml.from_nnx(NNXTwice), "support", "called twice"),
        (lambda: wrappers.in_chunks(MODELS["nnx"](), 2), "transductive", "only stored"),
        (two_networks, "support", "only 'stored'"),
        (MODELS["nnx"], "moving", "Choose from: "),
    ],
)
def test_what_cannot_work_is_refused(model, statistics, message):
    with pytest.raises(ml.InputError, match=message):
        trace(maml, model(), statistics)


@pytest.mark.parametrize(
    ("model", "statistics"),
    [
        (lambda: ml.from_linen(LinenTwice()), "transductive"),
        (lambda: ml.from_linen(LinenScanned()), "support"),
        (lambda: wrappers.mixed_precision(MODELS["nnx"]()), "support"),
        (two_networks, "stored"),
    ],
)
def test_what_only_looks_like_it_is_taken(model, statistics):
    assert trace(maml, model(), statistics).shape == ()


@pytest.mark.parametrize(
    "build",
    [
        lambda m: maml(wrappers.in_chunks(m, 2)),
        lambda m: ml.protonet(m, ops.cross_entropy, ways=2, use_side=True),
        lambda m: ml.conditional_process(m, ops.squared_error, m),
    ],
)
def test_a_learner_that_changes_its_inputs_is_refused(build):
    with pytest.raises((ml.InputError, AttributeError), match="changes the inputs"):
        trace(build, MODELS["linen"](), "transductive")
