import jax
import numpy as np
import pytest

from metalearn import Episode, Examples, InputError, Recipe, load, maml, register, registered, save
from metalearn.recipes import registry


@pytest.mark.parametrize("tuned_layers", [0, 1])
@pytest.mark.parametrize("method", registered("classification"))
def test_every_method_reads_a_backbones_cached_tokens(tiny_backbones, method, tuned_layers):
    backbone = str(tiny_backbones["dinov2"])
    recipe = Recipe(method=method, ways=2, backbone=backbone, tuned_layers=tuned_layers, features=4)
    learner, examples = recipe.build(), Examples(np.ones((4, 10, 16), np.float16), np.arange(4) % 2)

    def logits(key, episode):
        params = learner.init(key, episode)
        solution, _ = learner.adapt(params, key, episode.support, episode.side)
        return learner.predict(params, solution, episode.query.x)

    found = jax.eval_shape(logits, jax.random.key(0), Episode(examples, examples, np.eye(3)[0]))
    assert (found.shape, found.dtype) == ((4, 2), np.float32)


def test_only_a_backbone_has_layers_to_tune():
    with pytest.raises(InputError, match="needs one"):
        Recipe(method="ridge", ways=2, tuned_layers=1)


def test_a_registered_learner_is_built_saved_and_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))

    def build(recipe):
        return maml(*recipe.network(), recipe.inner_lr * recipe.options["factor"])

    register("mine", build, only="regression", defaults={"inner_lr": 0.1})
    assert "mine" in set(registered("regression")) - set(registered("classification"))
    recipe = Recipe(method="mine", hidden=(4,), options={"factor": 2})
    key, examples = jax.random.key(0), Examples(np.ones((2, 1), np.float32), np.ones((2, 1)))
    save(tmp_path, recipe.build().init(key, Episode(examples, examples)), recipe=recipe)
    learner, params = load(tmp_path)
    expected = Recipe(method="maml", hidden=(4,), inner_lr=0.2).build()
    solutions = (each.adapt(params, key, examples)[0] for each in (learner, expected))
    jax.tree.map(np.testing.assert_array_equal, *solutions)

    with pytest.raises(InputError, match="cannot do classification"):
        Recipe(method="mine", ways=2)
    assert Recipe(method="mine").options == {}
    with pytest.raises(TypeError, match="recipe -> Learner"):
        register("mine", learner)
    with pytest.raises(InputError, match="built-in"):
        register("maml", build)
    del registry._METHODS["mine"]
    with pytest.raises(InputError, match=r"Unknown method 'mine'.*register first"):
        load(tmp_path)
