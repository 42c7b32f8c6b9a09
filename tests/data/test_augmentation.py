import jax
import jax.numpy as jnp
import numpy as np
import pytest

from metalearn import Episode, Examples
from metalearn.data import with_flips

IMAGE = np.arange(4.0).reshape(2, 2)
MIRRORED = [IMAGE, IMAGE[:, ::-1]]


@pytest.mark.parametrize(
    ("flips", "expected"),
    [
        ("none", [IMAGE]),
        ("horizontal", MIRRORED),
        ("dihedral", [np.rot90(image, k) for image in MIRRORED for k in range(4)]),
    ],
)
def test_the_flips_are_exactly_those_named(flips, expected):
    examples = Examples(jnp.tile(IMAGE[None, ..., None], (100, 1, 1, 1)), jnp.arange(100))
    sampler = with_flips(lambda key: Episode(examples, examples), flips)
    for x, y, _ in jax.jit(sampler)(jax.random.key(0))[:2]:
        assert {tuple(image.ravel()) for image in np.asarray(x)} == {
            tuple(e.ravel()) for e in expected
        }
        np.testing.assert_array_equal(y, examples.y)
