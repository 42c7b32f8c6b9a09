import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from metalearn.ops import label_margin, rejection_sample

KEYS = jax.random.split(jax.random.key(0), 4000)


def draws(margin, **options):
    return jax.jit(jax.vmap(lambda k: rejection_sample(k, jax.random.normal, margin, **options)))(
        KEYS
    )


@pytest.mark.parametrize("parallel", [1, 8])
def test_accepted_draws_follow_the_truncated_normal(parallel):
    value, accepted, tries = draws(lambda z: z - 1, max_tries=200, parallel_tries=parallel)
    assert accepted.all()
    assert stats.kstest(value, stats.truncnorm(1, np.inf).cdf).pvalue > 0.01
    assert tries.mean() == pytest.approx(1 / stats.norm.sf(1), rel=0.05)


def test_the_cap_returns_the_best_of_exactly_that_many_candidates():
    value, accepted, tries = draws(lambda z: z - 100, max_tries=10, parallel_tries=4)
    assert not accepted.any()
    assert (tries == 10).all()
    assert stats.kstest(value, lambda z: stats.norm.cdf(z) ** 10).pvalue > 0.01


def test_a_nan_margin_stops_at_the_cap():
    _, accepted, tries = draws(lambda z: z * jnp.nan, max_tries=5)
    assert not accepted.any()
    assert (tries == 5).all()


@pytest.mark.parametrize(
    ("label", "matches"),
    [
        ([0, 1, 0, 0], True),
        ([0, 0, 1, 0], False),
        ([0, 1, 1, 0], True),
        ([1, 1, 0, 0], False),
        ([0, 0, 0, 0], True),
        ([1, 1, 1, 1], True),
    ],
)
def test_a_label_matches_when_it_is_the_top_k(label, matches):
    assert (label_margin(jnp.array([1.0, 3.0, 2.0, 0.0]), jnp.array(label)) > 0) == matches


@pytest.mark.parametrize("threshold", [1.5, 100])
def test_a_gpu_draws_the_same_with_no_loop(threshold, monkeypatch):
    def margin(z):
        return z - threshold

    looped = draws(margin, max_tries=10, parallel_tries=4)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax.lax, "while_loop", None)
    np.testing.assert_allclose(draws(margin, max_tries=10, parallel_tries=4), looped, atol=1e-6)
