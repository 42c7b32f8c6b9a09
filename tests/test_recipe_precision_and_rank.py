import jax
import numpy as np
import optax
import pytest

from metalearn import Episode, Examples, InputError, Recipe


def shapes(recipe, x, y):
    task = Episode(Examples(x, y), Examples(x, y))
    return jax.eval_shape(recipe.build().init, jax.random.key(0), task)


@jax.enable_x64()
def test_float64_reaches_every_network():
    x = np.ones((2, 1), np.float32)
    params = shapes(Recipe(method="vmaml_wo", dtype="float64"), x, x)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(params)} == {"float64"}


def test_with_a_rank_the_tuned_layers_are_only_their_factors(tiny_backbones):
    recipe = Recipe(method="ridge", ways=2, backbone=str(tiny_backbones["vit"]), tuned_layers=1)
    params = shapes(recipe.replace(rank=1), np.ones((2, 10, 16), np.float32), np.arange(2))
    factors = params["model"]["backbone"]["params"]
    assert optax.tree.size(factors) < 300
    assert {path[-1].key for path, _ in jax.tree.leaves_with_path(factors)} == {"lora_a", "lora_b"}
    with pytest.raises(InputError, match="tuned_layers"):
        recipe.replace(rank=1, tuned_layers=0)
