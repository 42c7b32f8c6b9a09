import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from metalearn import Examples, Learner, data, protocols
from metalearn.metrics import estimate
from metalearn.protocols.regression import sample_functions


def test_the_exact_posterior_of_a_line_is_that_of_linear_regression():
    x, y = np.array([-3, -1, 0, 2, 3.0]), np.array([-2.1, -0.2, 0.4, 2.6, 3.3])
    learner = protocols.exact_posterior()
    support = Examples(x.reshape(1, 5, 1), y.reshape(1, 5, 1))
    key, grid = jax.random.key(0), np.array([0.0, 4.0])
    label = np.array([[0, 0, 1.0]])
    (values,), _ = sample_functions(learner, learner.init(key), key, support, label, grid, 2000)
    design, at = np.vander(x, 2), np.vander(grid, 2)
    covariance = 0.3**2 * at @ np.linalg.inv(design.T @ design) @ at.T
    np.testing.assert_allclose(values.mean(0), at @ np.polyfit(x, y, 1), atol=0.05)
    np.testing.assert_allclose(values.std(0), np.sqrt(np.diag(covariance)), rtol=0.15)


def test_steered_errors_expose_a_learner_that_ignores_the_label():
    tasks, exact = data.regression_tasks(20, seed=1), protocols.exact_posterior(30_000)
    params = exact.init(jax.random.key(0))
    deaf = exact._replace(
        adapt=lambda params, key, support, side: exact.adapt(params, key, support)
    )
    good, bad = (
        protocols.regression_report(m, params, tasks, use_labels=True) for m in (exact, deaf)
    )
    assert good.metrics["steered_precision_error"].mean < 0.1
    assert bad.metrics["steered_precision_error"].mean > 0.2
    assert bad.metrics["precision_error"].mean < 0.1
    np.testing.assert_array_equal(good.samples[3], good.steered[3, tasks.family[3]])


def conflicting_task(key):
    """Image m is mode m's positive, and the other two are its negatives."""
    x = jnp.eye(3)[jnp.array([[0, 0, 1, 2], [1, 1, 0, 2], [2, 2, 0, 1]])]
    y = jnp.tile(jnp.array([1, 1, 0, 0]), (3, 1))
    return data.AmbiguousTask(Examples(x[0], y[0]), Examples(x, y), jnp.eye(3), jnp.arange(3))


def linear(head_for_label):
    def predict(params, solution, x):
        return jnp.stack([jnp.zeros(len(x)), x @ solution["head"]], 1)

    return Learner(None, lambda p, k, s, side: ({"head": head_for_label(side)}, {}), predict, None)


@pytest.mark.parametrize(
    ("head", "coverage", "mode_accuracy", "gain"),
    [(lambda side: 2 * side - 1, 3, 1, 0.75), (lambda side: jnp.array([1.0, -1, -1]), 1, 0.5, 0)],
)
def test_only_a_learner_that_follows_the_label_gains(head, coverage, mode_accuracy, gain):
    scores = protocols.attribute_report(
        linear(head), {}, Partial(conflicting_task), use_labels=True, tasks=2
    )
    names = "accuracy", "coverage", "mode_accuracy", "steering_gain"
    assert [scores[n].mean for n in names] == pytest.approx(
        [1, coverage, mode_accuracy, gain], abs=1e-6
    )


def test_noise_buys_coverage_with_accuracy():
    learner = linear(lambda side: jnp.array([1.0, -1, -1]))
    control = protocols.noise_control(
        learner, {}, Partial(conflicting_task), scales=(0, 5), tasks=20
    )
    assert [control[0][n].mean for n in ("accuracy", "coverage")] == [1, 1]
    assert control[5]["coverage"].mean == 3
    assert control[5]["accuracy"].mean < 0.9
    halfway = (1 + control[5]["accuracy"].mean) / 2
    assert protocols.accuracy_at(control, 2).mean == pytest.approx(halfway)
    assert protocols.accuracy_at({0: control[0]}, 2) is None


def test_the_control_is_measured_where_it_crosses_the_coverage():
    learner, tasks = linear(lambda side: jnp.array([1.0, -1, -1])), Partial(conflicting_task)
    control = protocols.noise_control(learner, {}, tasks, scales=(0, 1.5, 9), tasks=20, near=2)
    assert list(control) == [0, 0.375, 0.75, 1.125, 1.5, 9]


def test_intervals_are_over_triples():
    def task(key):
        """Three triples, of which the last has its answers reversed."""
        triple, plain = jax.random.randint(key, (), 0, 3), conflicting_task(key)
        queries = plain.queries._replace(y=plain.queries.y ^ (triple == 2))
        return plain._replace(queries=queries, attributes=plain.attributes + triple)

    learner, sampler = linear(lambda side: 2 * side - 1), Partial(task)
    over_triples, over_tasks = (
        protocols.attribute_report(learner, {}, sampler, use_labels=True, over_triples=over)
        for over in (True, False)
    )
    assert protocols.count_triples(sampler) == 3
    assert over_triples["mode_accuracy"].mean == over_tasks["mode_accuracy"].mean
    assert over_tasks["mode_accuracy"].interval == pytest.approx(1.97 * (2 / 9 / 300) ** 0.5, 0.1)
    assert over_triples["mode_accuracy"].interval == pytest.approx(estimate([1, 1, 0])[1], 0.15)
