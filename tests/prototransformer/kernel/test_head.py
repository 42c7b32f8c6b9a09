"""The kernel head against a brute-force sum over patterns."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from metalearn import Episode, Examples
from metalearn.prototransformer.kernel import head as kernel_head
from metalearn.prototransformer.kernel.features import DEPTHS, TRAITS as TRAIT_COUNT, Features
from metalearn.prototransformer.kernel.joint import JointKernel
from metalearn.prototransformer.kernel.patterns import VIEWS

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
LEARNER = kernel_head.kernel_head(pattern_kernels=2)
TRAITS = np.float32(RNG.normal(size=(6, TRAIT_COUNT)) * (np.arange(6) < 5)[:, None])
CONTEXT = kernel_head.Context(np.int32(0), TRAITS, RNG.random(4, np.float32))


def examples(y):
    views = RNG.normal(0, 0.5, (len(y), len(VIEWS) + len(DEPTHS), 3))
    return Examples(Features(np.float32(views), RNG.random((len(y), 6)) < 0.5), np.int32(y))


TASK = Episode(examples([0, 1, 1, 0, 0, 0, 1]), examples([0, 1, 1]), CONTEXT)
PARAMS = jax.tree.map(lambda p: np.float32(RNG.normal(0, 0.3, p.shape)), LEARNER.init(KEY, TASK))


@jax.jit
def logits(support, x):
    return LEARNER.predict(PARAMS, LEARNER.adapt(PARAMS, KEY, support, CONTEXT)[0], x)[:, 1]


def test_it_is_the_average_of_one_process_a_pattern():
    prior = jax.tree.map(np.float64, kernel_head.task_prior(PARAMS, CONTEXT))
    views, patterns = (np.concatenate(x) for x in zip(TASK.support.x, TASK.query.x, strict=True))
    differences = (patterns[:, None] != patterns) @ prior.relevance.T
    distances = np.dstack([np.square(views[:, None] - views).sum(3), differences])
    smooth = np.exp(-prior.bandwidths * distances) @ prior.weights + kernel_head._INTERCEPT
    y, noise = 2.0 * TASK.support.y - 1, prior.noise * np.eye(7)
    evidence, means = [], []
    for column in patterns.T[:5]:
        kernel = smooth + prior.effect * np.outer(column, column)
        evidence.append(stats.multivariate_normal(cov=kernel[:7, :7] + noise).logpdf(y))
        means.append(kernel[7:, :7] @ np.linalg.solve(kernel[:7, :7] + noise, y))
    mean = special.softmax(evidence + prior.patterns[:5]) @ means
    left = smooth[7:, 7:] - smooth[7:, :7] @ np.linalg.solve(smooth[:7, :7] + noise, smooth[:7, 7:])
    expected = prior.sharpness * mean / np.sqrt(1 + prior.variance_weight * left.diagonal())
    np.testing.assert_allclose(logits(TASK.support, TASK.query.x), expected, atol=1e-3)


def test_padding_order_and_other_queries_change_nothing_and_the_classes_are_symmetric():
    plain = logits(TASK.support, TASK.query.x)
    rows = np.array([6, 0, 5, 4, 3, 0, 2, 1, 0])
    padded = jax.tree.map(lambda a: a[rows], TASK.support)._replace(mask=np.arange(9) % 4 != 1)
    padded.x.views[[1, 5]] = np.nan
    alone = jax.tree.map(lambda a: a[:1], TASK.query.x)
    assert logits(padded, alone)[0] == pytest.approx(float(plain[0]), abs=1e-4)
    flipped = TASK.support._replace(y=1 - TASK.support.y)
    np.testing.assert_allclose(logits(flipped, TASK.query.x), -plain, atol=1e-4)


def test_gradients_are_finite_for_duplicates_and_reach_the_languages_own_params():
    task = TASK._replace(support=jax.tree.map(lambda a: a[[0, 0, 1, 1]], TASK.support))
    grads, _ = jax.jit(jax.grad(LEARNER.loss, has_aux=True))(PARAMS, KEY, task)
    for leaf in jax.tree.leaves(grads):
        assert np.isfinite(leaf).all()
        assert leaf[0].all()
        assert not leaf[1].any()


def joint_logits(params, support, context, x):
    return LEARNER.predict(params, LEARNER.adapt(params, KEY, support, context)[0], x)


def test_numpy_gives_what_is_trained_and_padding_changes_nothing():
    y = np.c_[TASK.support.y, RNG.integers(0, 2, (7, 2))].astype(np.int32)
    support = TASK.support._replace(y=y)
    plain = joint_logits(PARAMS, support, CONTEXT, TASK.query.x)
    assert (type(plain), plain.shape, plain.dtype) == (np.ndarray, (3, 3, 2), np.float32)
    padded = jax.tree.map(lambda a: a[np.arange(9) % 7], support._replace(y=np.c_[y, -1 + 0 * y]))
    padded = padded._replace(mask=np.arange(9) < 7)
    compiled = jax.jit(joint_logits)(PARAMS, padded, CONTEXT, TASK.query.x)
    np.testing.assert_allclose(compiled[:, :3], plain, atol=1e-3)


def test_several_options_find_the_view_that_matters():
    y = RNG.integers(0, 2, (40, 2))
    support = examples(y)
    support.x.views[:, 3, :2] = y
    before = kernel_head.task_prior(PARAMS, CONTEXT).weights
    after = LEARNER.adapt(PARAMS, KEY, support, CONTEXT)[0]["prior"].weights
    assert (after / before).argmax() == 3
    assert after.sum() == pytest.approx(before.sum())


def test_caution_on_programs_falls_as_verdicts_explain_the_marks(monkeypatch):
    y = RNG.integers(0, 2, (40, 2))
    context, own = CONTEXT._replace(tests=np.zeros(6, bool)), examples(y)

    def caution(verdicts):
        evidence = np.zeros((40, 3, 3), np.float32)
        evidence[:, 0, :2] = verdicts
        support = own._replace(x=own.x._replace(views=np.hstack([own.x.views, evidence])))
        spreads = []
        for value in 0.0, 1.0:
            monkeypatch.setattr(kernel_head, "_JOINT_CAUTION", (value, 0.0))
            spreads.append(LEARNER.adapt(PARAMS, KEY, support, context)[0]["spread"][0])
        return spreads[1] / spreads[0] - 1

    full = abs(PARAMS["pattern_kernels"][0, :, 0]).sum()
    assert caution(0) == pytest.approx(full, rel=1e-4)
    assert 0 < caution(y) < caution(RNG.permutation(y)) < full


def test_a_table_of_the_kernels_changes_no_fit(monkeypatch):
    monkeypatch.setattr(kernel_head, "_TABLE_ROWS", 16)
    x, marks = examples(np.zeros(40)).x, RNG.integers(-1, 2, (25, 3))
    params, rows = jax.tree.map(np.asarray, PARAMS), RNG.permutation(40)
    prior = kernel_head.task_prior(params, CONTEXT)
    plain = JointKernel(LEARNER, params, x, CONTEXT, kernel_head.varying(prior, x))
    tabled = plain._replace(table=kernel_head.kernel_table(prior, x))
    (odds, alike), (tabled_odds, tabled_alike) = (m.fit(rows[:25], marks) for m in (plain, tabled))
    np.testing.assert_allclose(tabled_odds(rows), odds(rows), atol=1e-4)
    np.testing.assert_allclose(tabled_alike(rows[:7], rows), alike(rows[:7], rows), atol=1e-5)
