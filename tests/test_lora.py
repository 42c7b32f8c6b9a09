import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx

import metalearn as ml
from metalearn import Episode, Examples, InputError, Model, ops, text, training
from metalearn.training.layouts import layout

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
BASE = {"w": np.float32(RNG.normal(size=(128, 128)) / 12), "b": np.ones(128, "f")}
LINEAR = Model(lambda key, x: BASE, lambda p, x, key=None: x @ p["w"] + p["b"][None])


def shifted(key):
    """The frozen layer, plus a change of rank one whose direction all tasks share."""
    x, size = jax.random.normal(key, (20, 128)), jax.random.normal(jax.random.fold_in(key, 1))
    y = LINEAR.apply(BASE, x) + size * x[:, :1]
    return Episode(Examples(x[:10], y[:10]), Examples(x[10:], y[10:]))


def test_it_learns_and_a_solution_and_a_saved_model_hold_only_the_factors(tmp_path):
    learner = ml.maml(ml.low_rank(LINEAR, BASE, rank=1), ops.squared_error, 1.0, 2)
    options = {"steps": 600, "batch_size": 4, "progress": False}
    ml.save(tmp_path, ml.train(learner, shifted, optax.adam(0.02), **options).params)
    assert (tmp_path / "model.msgpack").stat().st_size < 2000 < BASE["w"].nbytes / 30

    _, params = ml.load(tmp_path, learner)
    tasks, score = (
        training.sample_tasks(shifted, 50),
        training.query_score(learner, ops.squared_error),
    )
    unadapted = np.square(tasks.query.y - (tasks.query.x @ BASE["w"] + 1)).mean()
    assert ml.evaluate(score, params, tasks)["loss"].mean < unadapted / 2
    solution, _ = learner.adapt(params, KEY, shifted(KEY).support)
    assert optax.tree.size(solution) == 2 * 128 + 1
    merged = ml.merge_low_rank(BASE, solution)
    assert np.linalg.matrix_rank(merged["w"] - BASE["w"], 1e-4) == 1
    np.testing.assert_array_equal(merged["b"], BASE["b"])

    other = ml.maml(ml.low_rank(LINEAR, BASE | {"b": -BASE["b"]}, rank=1), ops.squared_error)
    with pytest.raises(InputError, match="weights that they were trained on"):
        jax.jit(other.adapt)(params, KEY, shifted(KEY).support)


class Mixed(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.BatchNorm(True)(linen.Conv(16, (3, 3))(x)).reshape(len(x), -1, 16)
        x = x + linen.Embed(9, 16)(jnp.zeros((1, 1), int))
        return linen.Dense(2, name="head")(linen.MultiHeadAttention(2)(x).mean(1))


def test_kernels_of_any_shape_are_factored_and_batch_norm_works():
    x, y = np.float32(RNG.random((4, 2, 2, 3))), np.arange(4) % 2
    weights, task = jax.jit(Mixed().init)(KEY, x), Episode(Examples(x, y), Examples(x, y))
    model = ml.low_rank(ml.from_linen(Mixed()), weights, rank=2)
    with pytest.raises(InputError, match="untrained statistics"):
        model.init(KEY, x)

    learner = ml.batch_norm(lambda m: ml.maml(m, ops.cross_entropy, 0.1), model, "support")
    params = jax.jit(learner.init)(KEY, task)
    shapes = layout(params["model"]["params"])
    assert {name: shape for name, shape in shapes.items() if "key" not in name} == {
        "Conv_0/kernel/lora_a": "float32[27, 2]",
        "Conv_0/kernel/lora_b": "float32[2, 16]",
        **{
            f"MultiHeadAttention_0/{name}/kernel/{factor}": shape
            for name in ("out", "query", "value")
            for factor, shape in (("lora_a", "float32[16, 2]"), ("lora_b", "float32[2, 16]"))
        },
        "head/kernel": "float32[16, 2]",
    }
    chex.assert_trees_all_equal(ml.merge_low_rank(weights, params["model"]), weights)
    _, info = jax.jit(learner.loss)(params, KEY, task)
    assert info["query_loss"] < info["support_loss"]


@pytest.mark.parametrize(
    ("adapter", "export", "constructor", "call"),
    [
        (ml.from_nnx, ml.to_nnx, lambda rngs: nnx.Linear(8, 8, rngs=rngs), lambda m: m),
        (ml.from_equinox, ml.to_equinox, lambda key: eqx.nn.Linear(8, 8, key=key), jax.vmap),
    ],
)
def test_a_solution_becomes_a_module_again(adapter, export, constructor, call):
    x = np.float32(RNG.random((3, 8)))
    weights = adapter(constructor).init(KEY, x)
    model = ml.low_rank(adapter(constructor), weights, rank=1, whole="bias")
    params = jax.tree.map(lambda leaf: leaf + 0.1, model.init(KEY, x))
    module = export(constructor, ml.merge_low_rank(weights, params))
    np.testing.assert_allclose(call(module)(x), model.apply(params, x), rtol=1e-5)
    assert not np.allclose(model.apply(params, x), adapter(constructor).apply(weights, x))


def test_a_text_transformer_is_adapted_under_a_new_head_of_any_start(tiny_roberta):
    network, tokens = text.pretrained_transformer(tiny_roberta, 2), np.int32([[0, 9, 2], [0, 8, 2]])
    first, second = (
        ml.low_rank(network, network.init(jax.random.key(seed)), 2, whole="output")
        for seed in (0, 1)
    )
    params = jax.eval_shape(first.init, KEY, tokens)
    assert set(params["params"]) == {"layer_0", "layer_1", "output"}
    assert jax.eval_shape(second.apply, params, tokens).shape == (2, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": -1}, "rank must be"),
        ({"rank": 0}, "no matrix to adapt"),
        ({"factored": "b"}, "no matrix to adapt"),
        ({"whole": "head"}, "matches no parameter"),
    ],
)
def test_a_choice_that_adapts_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ml.low_rank(LINEAR, BASE, **options)
