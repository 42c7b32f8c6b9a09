import numpy as np
import pytest
from scipy import stats

from metalearn import InputError
from metalearn.metrics import Estimate, difference, estimate, over_seeds


def test_a_difference_has_the_interval_of_a_paired_t_test():
    rng = np.random.default_rng(0)
    first = rng.normal(size=50)
    second = first + rng.normal(0.2, 0.1, 50)
    mean, interval = difference(estimate(first), estimate(second))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (mean - interval, mean + interval) == pytest.approx(tuple(expected))


def test_a_difference_keeps_the_groups():
    values, groups = np.array([1.0, 1, 2, 2, 3, 3]), [0, 0, 1, 1, 2, 2]
    paired = difference(estimate(2 * values, groups), estimate(values, groups))
    assert paired == pytest.approx(estimate([1, 2, 3]))


@pytest.mark.parametrize(("seed_spread", "task_spread"), [(1, 0), (0, 5), (0.5, 5)])
def test_the_interval_over_seeds_covers_whichever_source_of_noise_rules(seed_spread, task_spread):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        scores = rng.normal(0, seed_spread, (3, 1)) + rng.normal(0, task_spread, (1, 40))
        mean, interval = over_seeds([estimate(run) for run in scores])
        covered.append(abs(mean) < interval)
    assert 0.92 < np.mean(covered) < 0.995


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Estimate(1.0, 0.1), "each task's value"),
        (estimate([1, 2]), r"\[2, 3\] values"),
        (estimate([1, 2, 3], [0, 0, 1]), "groups differ"),
    ],
)
def test_only_scores_of_the_same_tasks_are_paired(other, message):
    with pytest.raises(InputError, match=message):
        difference(estimate([1, 2, 3]), other)
