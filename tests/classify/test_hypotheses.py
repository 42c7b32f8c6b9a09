"""Grouping sampled classifiers."""

import numpy as np

from metalearn.classify import find_hypotheses
from metalearn.classify.hypotheses import disputed, telling

CUES = np.random.default_rng(0).random((3, 300)) < 0.5


def noisy(rules):
    chances = np.where(
        CUES[rules] ^ (np.random.default_rng(1).random((len(rules), 300)) < 0.1), 0.9, 0.1
    )
    return np.stack([1 - chances, chances], 2)


def test_noisy_copies_of_three_rules_are_three_hypotheses():
    rules = [0, 1, 2, 1, 2, 2] * 16
    found = find_hypotheses(noisy(rules))
    assert [{rules[i] for i in each.members} for each in found] == [{2}, {1}, {0}]
    assert [each.share for each in found] == [3 / 6, 2 / 6, 1 / 6]

    rows = disputed(found)
    assert sorted(rows) == np.flatnonzero(CUES.any(0) & ~CUES.all(0)).tolist()
    assert len({tuple(CUES[:, row]) for row in rows[:6]}) == 6
    assert CUES[:, telling(found, 0, 1, 5)].T.tolist() == [[False, False, True]] * 5


def test_noise_around_one_rule_is_one_hypothesis():
    for samples in (1, 48):
        (only,) = find_hypotheses(noisy([0] * samples))
        assert only.share == 1
        assert disputed([only]) == []
