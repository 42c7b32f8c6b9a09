"""Properties of masks, on seeded random cases."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from metalearn import Examples, ops
from metalearn.ops.masking import class_masks, clear_padding

CASES, ROWS, WAYS = 200, 7, 3


@pytest.fixture(scope="module")
def examples():
    """Sets [CASES, ROWS, ...] with at least one real row, and junk in the others."""
    rng = np.random.default_rng(0)
    mask = rng.random((CASES, ROWS)) < rng.random((CASES, 1))
    mask[np.arange(CASES), rng.integers(ROWS, size=CASES)] = True
    junk = rng.choice([np.nan, np.inf, 1e30], (CASES, ROWS, WAYS))
    x = np.where(mask[..., None], rng.normal(size=junk.shape), junk).astype(np.float32)
    return Examples(x, np.where(mask, rng.integers(WAYS, size=mask.shape), 99), mask)


def test_a_masked_mean_is_numpys_mean_of_the_real_rows(examples):
    expected = [x[mask].mean(0) for x, _, mask in zip(*examples, strict=True)]
    means = jax.vmap(ops.masked_mean)(examples.x, examples.mask)
    np.testing.assert_allclose(means, expected, atol=1e-6)


def test_classes_divide_the_real_rows_among_them(examples):
    members = np.asarray(jax.vmap(lambda each: class_masks(each, WAYS))(examples))
    assert np.array_equal(members.sum(1), examples.mask)
    assert np.array_equal(members.argmax(1)[examples.mask], examples.y[examples.mask])


def test_a_loss_and_its_gradient_are_those_of_the_real_rows(examples):
    def loss(scale, each):
        each = clear_padding(each)
        return ops.mean_loss(ops.cross_entropy, scale * each.x, each)

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0)))(1.0, examples)
    for value, slope, x, y, mask in zip(*map(np.asarray, (values, slopes, *examples)), strict=True):
        x, y = x[mask], y[mask]
        p, own = np.exp(x) / np.exp(x).sum(1, keepdims=True), (np.arange(len(y)), y)
        assert value == pytest.approx(-np.log(p[own]).mean(), abs=1e-5)
        assert slope == pytest.approx(((p * x).sum(1) - x[own]).mean(), abs=1e-5)


def test_lists_serve_as_labels_and_masks_and_a_tuple_is_refused():
    cleared = clear_padding(Examples(jnp.arange(3.0), [0, 1, 9], [True, True, False]))
    assert cleared.y.tolist() == [0, 1, 0]
    with pytest.raises(TypeError, match=r"Expected Examples\(x, y\), not a tuple"):
        clear_padding((jnp.ones(2), jnp.ones(2)))
