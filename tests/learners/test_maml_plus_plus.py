import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen

import metalearn as ml
from metalearn import Episode, Examples, Model, maml_plus_plus, ops

KEY = jax.random.key(0)
CONSTANT = Model(lambda key, x: jnp.array(1.0), lambda w, x, *, key=None: w * jnp.ones(len(x)))
TASK = Episode(Examples(jnp.zeros(1), jnp.zeros(1)), Examples(jnp.zeros(1), jnp.full(1, 2.0)))
X = jnp.cos(jnp.arange(12.0) ** 2).reshape(6, 2)
CURVE = Episode(Examples(X[:4], X[:4, :1] ** 2), Examples(X[4:], X[4:, :1] ** 2))


class Normalised(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.Dense(1)(jnp.tanh(linen.BatchNorm()(linen.Dense(3)(x))))


@pytest.mark.parametrize("first_order", [False, True])
@pytest.mark.parametrize("share", [0, 0.4])
def test_each_step_has_its_own_size_and_its_share_of_the_loss(share, first_order):
    learner = maml_plus_plus(CONSTANT, ops.squared_error, 0.1, 3, first_order, earlier_share=share)
    sizes = np.array([0.1, 0.2, 0.3])
    params = learner.init(KEY, TASK) | {"step_sizes": jnp.array(sizes / 0.1)[:, None]}
    (value, info), gradient = jax.value_and_grad(learner.loss, has_aux=True)(params, KEY, TASK)

    w, shares = np.cumprod(1 - 2 * sizes), np.array([share / 2, share / 2, 1 - share])
    assert learner.adapt(params, KEY, TASK.support)[0] == pytest.approx(w[-1])
    assert value == pytest.approx(shares @ (w - 2) ** 2)
    assert info["query_loss"] == pytest.approx((w[-1] - 2) ** 2)
    assert gradient["model"] == pytest.approx(shares @ (2 * (w - 2) * (1 if first_order else w)))
    assert gradient["step_sizes"][-1, 0] == pytest.approx(
        shares[-1] * 2 * (w[-1] - 2) * -0.2 * w[-2]
    )


def test_with_its_additions_off_it_starts_as_maml():
    def solve(build):
        learner = ml.batch_norm(build, ml.from_linen(Normalised()), "support")
        params = learner.init(KEY, CURVE)
        return learner.adapt(params, KEY, CURVE.support)[0], learner.loss(params, KEY, CURVE)

    plain = {"earlier_share": 0, "per_step_norms": False}
    ours = jax.jit(lambda: solve(lambda m: maml_plus_plus(m, ops.squared_error, 0.1, 2, **plain)))
    theirs = jax.jit(lambda: solve(lambda m: ml.maml(m, ops.squared_error, 0.1, 2)))
    chex.assert_trees_all_close(ours(), theirs(), atol=1e-6)


def test_normalisation_is_learned_for_each_step_and_not_adapted():
    learner = ml.batch_norm(
        lambda m: maml_plus_plus(m, ops.squared_error, 0.1, 2, remat=True),
        ml.from_linen(Normalised()),
        "support",
    )
    params = jax.jit(learner.init)(KEY, CURVE)
    assert (params["step_sizes"].shape, params["step_norms"].shape) == ((2, 4), (2, 6))
    first, second = jax.jit(jax.grad(learner.loss, has_aux=True))(params, KEY, CURVE)[0][
        "step_norms"
    ]
    assert first.all()
    assert not np.allclose(first, second)

    params["step_norms"] = jnp.array([[0.25] * 6, [0.5] * 6])
    norm = jax.jit(learner.adapt)(params, KEY, CURVE.support)[0]["params"]["BatchNorm_0"]
    assert (norm["scale"].tolist(), norm["bias"].tolist()) == ([1.5] * 3, [0.5] * 3)
