import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA

from metalearn import InputError, from_linen, nets

TOKENS = np.float32(np.random.default_rng(0).normal(3, [5, 1, 3, 0.2], (40, 17, 4)))


def features(tokens, **options):
    model = from_linen(nets.RegionFeatures(2, **options))
    params = jax.jit(model.init)(jax.random.key(0), TOKENS)
    return np.asarray(jax.jit(model.apply)(params, tokens))


def test_it_starts_at_the_principal_components_with_unit_variance():
    expected = PCA(2).fit_transform((TOKENS - TOKENS.mean(0)).reshape(-1, 4))
    found = features(TOKENS).reshape(-1, 2)
    np.testing.assert_allclose(np.abs(found), np.abs(expected) / expected.std(), atol=1e-3)


def test_mirrored_regions_do_not_tell_left_from_right():
    flipped = TOKENS.copy()
    flipped[:, 1:] = TOKENS[:, 1:].reshape(40, 4, 4, 4)[:, :, ::-1].reshape(40, 16, 4)
    found = features(np.concatenate([TOKENS, flipped]), grid=2, mirror=True)
    assert found.shape == (80, 3, 2)
    np.testing.assert_allclose(found[:40], found[40:], atol=1e-5)


def test_pixels_and_a_grid_that_does_not_divide_are_refused():
    with pytest.raises(InputError, match="pretrained_backbone first"):
        features(np.zeros((2, 8, 8, 3), np.float32))
    with pytest.raises(InputError, match="does not divide the 4 patches"):
        features(TOKENS, grid=3)
