import jax
import jax.numpy as jnp
import numpy as np
import pytest

from metalearn import Episode, Examples, Model, maml
from metalearn.ops import squared_error


@pytest.fixture(scope="session")
def learner():
    """MAML on a line, with noise in its loss so that keys matter."""

    def apply(params, x, key=None):
        noise = 0 if key is None else 0.1 * jax.random.normal(key, x.shape[:1])
        return x @ params["slope"] + params["bias"] + noise

    def init(key, x):
        return {"slope": jax.random.normal(key, x.shape[1:]), "bias": 0.5}

    return maml(Model(init, apply), squared_error, inner_lr=0.1)


@pytest.fixture(scope="session")
def sampler():
    def sample(key):
        draw = jax.random.normal(key, (9, 2))
        x = draw[1:]
        y = x @ (2 + 0.1 * draw[0])
        return Episode(Examples(x[:3], y[:3]), Examples(x[3:], y[3:], jnp.arange(5) < 4))

    return sample


@pytest.fixture(scope="session")
def identical():
    """Whether two trees are the same, bit for bit."""

    def describe(tree):
        leaves, structure = jax.tree.flatten(tree)
        return structure, [(x.dtype, x.shape, x.tobytes()) for x in map(np.asarray, leaves)]

    return lambda a, b: describe(a) == describe(b)
