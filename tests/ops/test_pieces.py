import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from metalearn import ops


def test_gaussian_kl_matches_numerical_integration():
    q, p = stats.norm(0.5, 0.3), stats.norm(-1, 2)
    ours = [ops.Gaussian(jnp.array(d.mean()), jnp.log(d.std())) for d in (q, p)]
    for prior, our_prior in ((p, ours[1]), (stats.norm(), None)):
        exact = integrate.quad(lambda z, p=prior: q.pdf(z) * (q.logpdf(z) - p.logpdf(z)), -5, 5)[0]
        assert ops.gaussian_kl(ours[0], our_prior) == pytest.approx(exact, rel=1e-5)


def test_losses_give_one_value_an_example():
    outputs, y = jnp.array([[1.0, 3.0], [0.0, 0.0]]), jnp.array([[0.0, 0.0], [2.0, -2.0]])
    assert ops.squared_error(outputs, y).tolist() == [5, 4]
    assert ops.absolute_error(outputs, y).tolist() == [2, 2]
    expected = -special.log_softmax(outputs, 1)[:, 1]
    np.testing.assert_allclose(ops.cross_entropy(outputs, jnp.array([1, 1])), expected, rtol=1e-6)


def test_a_column_of_outputs_is_not_broadcast_against_a_row_of_targets():
    assert ops.squared_error(jnp.array([[1.0], [2.0]]), jnp.array([1.0, 0.0])).tolist() == [0, 4]
    with pytest.raises(ValueError, match=r"shape \(2, 2\), but y has \(2,\)"):
        ops.squared_error(jnp.ones((2, 2)), jnp.ones(2))


def test_masked_mean_ignores_nan_and_is_zero_for_no_rows():
    values = jnp.array([[1.0], [jnp.nan], [3.0]])
    assert ops.masked_mean(values, jnp.array([True, False, True])) == 2
    assert ops.masked_mean(values, jnp.zeros(3, bool)) == 0


def test_select_takes_a_pattern_a_prefix_tree_or_a_function():
    params = {"body": {"w": 0.0, "b": 0.0}, "head": {"w": 0.0}}
    prefix = {"body": True, "head": False}
    for selector in ("^body/", prefix, lambda _: prefix):
        assert ops.select(params, selector) == {
            "body": {"w": True, "b": True},
            "head": {"w": False},
        }
