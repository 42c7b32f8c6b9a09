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

from metalearn import Episode, Examples, Recipe, from_linen, maml, nets, ops, testing
from metalearn.training.layouts import layout


def recipe(method, **settings):
    """With those of the `settings` that the method reads."""
    return Recipe.from_stored({"method": method, **settings})


SMALL = {"hidden": (8,), "width": 16, "latent": 3}
IMAGES = {"ways": 3, "channels": (4,), "strided": True, "width": 16, "latent": 3, "inner_lr": 0.1}
REGIONS = IMAGES | {"ways": 2, "regions": True}
CASES = {
    "maml": recipe("maml", inner_steps=2, **SMALL),
    "maml-images": recipe("maml", **IMAGES),
    "anil-meta-sgd": recipe("maml", adapted="head", learn_inner_lr=True, **SMALL),
    "maml_plus_plus-images": recipe("maml_plus_plus", inner_steps=2, **IMAGES),
    "maml-adam": maml(
        from_linen(nets.MLP((8, 1))),
        ops.squared_error,
        inner_steps=2,
        inner_optimizer=optax.adam(0.01, eps_root=1e-6),
    ),
    "vmaml_wo": recipe("vmaml_wo", **SMALL),
    "vmaml_info_star": recipe("vmaml_info_star", **SMALL),
    "vmaml_info": recipe("vmaml_info", **SMALL),
    "vmaml_info-images": recipe("vmaml_info", **IMAGES),
    "vmaml_mixture_wo": recipe("vmaml_mixture_wo", candidates=3, **SMALL),
    "vmaml_mixture-images": recipe("vmaml_mixture", **IMAGES),
    "platipus": recipe("platipus", inner_steps=2, **SMALL),
    "leo": recipe("leo", latent_steps=2, **SMALL),
    "leo-images": recipe("leo", latent_steps=1, **IMAGES),
    "versa": recipe("versa", **IMAGES),
    "protonet": recipe("protonet", **IMAGES),
    "ridge": recipe("ridge", **SMALL),
    "ridge-images": recipe("ridge", **IMAGES),
    "class_means-running": recipe("class_means", ways=3, architecture="conv4", channels=(4,)),
    "linear_probe": recipe("linear_probe", solver_steps=3, **IMAGES),
    "fine_tune": recipe("fine_tune", inner_steps=2, **IMAGES | {"inner_lr": 1e-3}),
    "transductive": recipe("transductive", **IMAGES),
    "vmaml_info-regions": recipe("vmaml_info", skip=1.0, **REGIONS),
    "vmaml_mixture-regions": recipe("vmaml_mixture", **REGIONS),
    "ridge_info": recipe("ridge_info", **REGIONS),
    "reptile": recipe("reptile", inner_steps=2, **SMALL),
    "imaml": recipe("imaml", inner_steps=2, **SMALL),
    "cnp": recipe("cnp", **SMALL),
    "lnp_info": recipe("lnp_info", **SMALL),
}
WEIGHING = {
    "vmaml_info-regions": {"model", "encoder", "generator", "classifier"},
    "vmaml_mixture-regions": {"model", "prior", "posterior", "generator", "label_embedding"},
    "ridge_info": {"model", "gates"},
}
VERSION_1 = json.loads(Path(__file__).with_name("params_v1.json").read_text())
KEY = jax.random.key(0)
close = functools.partial(chex.assert_trees_all_close, rtol=1e-3, atol=2e-5)


def make_episode(seed, ways):
    """Images of `ways` classes, or regression. Three classes have 1, 3 and 7 shots."""
    rng = np.random.default_rng(seed)

    def examples(labels):
        x = rng.random((len(labels), 4, 4, 1) if ways else (len(labels), 1), np.float32)
        return Examples(x, np.int32(labels) % ways if ways else np.sin(3 * x + seed))

    side = np.eye(3, dtype=np.float32)[seed % 3]
    return Episode(examples([0] + [1] * 3 + [2] * 7), examples([0, 1, 2, 1]), side)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    spec = CASES[request.param]
    episodes = [make_episode(seed, getattr(spec, "ways", None)) for seed in range(3)]
    return testing.Contract(spec.build() if isinstance(spec, Recipe) else spec, episodes)


@pytest.mark.parametrize("name", testing.CHECKS)
def test_the_contract_holds(case, name):
    case.check(name)


def test_params_saved_by_version_1_keep_their_names_and_meaning(case, request):
    if request.node.callspec.id not in VERSION_1:
        pytest.skip("This learner is newer than version 1")
    stored = VERSION_1[request.node.callspec.id]
    assert layout(case.params) == stored["layout"]
    params = jax.tree.map(
        lambda p: np.float32(0.3 * np.cos(np.arange(p.size) ** 2 + p.size).reshape(p.shape)),
        case.params,
    )
    close(case.compiled(params, KEY, case.episode)[0], np.float32(stored["outputs"]))


def test_gradients_reach_every_network_that_weighs_regions(case, request):
    gradient = case.gradient(case.episode)[1]
    expected = WEIGHING.get(request.node.callspec.id)
    if expected is None:
        assert "regions" not in gradient
    else:
        assert {k for k, v in gradient["regions"].items() if optax.tree.norm(v) > 0} == expected


def test_no_label_is_a_label_of_zeros(case):
    none, zeros = (case.episode._replace(side=s) for s in (None, np.zeros(3, np.float32)))
    close(case.run(none), case.run(zeros))


def test_mismatched_rows_are_refused(case):
    support = case.episode.support
    with pytest.raises(ValueError, match="y has 3 rows"):
        case.learner.adapt(case.params, KEY, Examples(support.x, jnp.asarray(support.y[:3])))


def test_a_learner_that_predicts_nan_breaks_the_contract():
    learner = CASES["ridge"].build()
    learner = learner._replace(predict=lambda params, solution, x: x * jnp.nan)
    with pytest.raises(AssertionError, match="returns NaN"):
        testing.Contract(learner, [make_episode(seed, None) for seed in (0, 1)]).check("no_nan")
