import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.sparse import csgraph, csr_array

from metalearn import InputError
from metalearn.data.rubrics import Option, Question, RubricSet, Submission
from metalearn.data.rubrics.episodes import draw_task, rubric_episodes, with_episodes

READ = Partial(lambda rows, option: (rows, jnp.full_like(rows, option)))


def question(name, options, work):
    """`work` has each submission's student and its labels, which are letters."""
    submissions = (Submission(str(i), str(s), "", frozenset(y)) for i, (s, y) in enumerate(work))
    return Question(name, "", "", "c", tuple(Option(o, o, "") for o in options), (*submissions,))


def resubmitted(rng, name, size, students):
    work = [(rng.integers(students), "ab"[: rng.integers(3)]) for _ in range(size)]
    return question(name, "ab", work)


def single(name, options, positives, negatives):
    return question(name, options, enumerate([options] * positives + [""] * negatives))


def draw(sample, count):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(lambda f, keys: jax.vmap(f)(keys))(sample, keys))


def test_a_task_is_drawn_exactly_when_students_can_be_matched_to_its_slots():
    rng, filled = np.random.default_rng(0), 0
    for _ in range(200):
        q = resubmitted(rng, "q", rng.integers(6, 25), 9)
        has = np.zeros((2, 9))
        for s in q.submissions:
            has[int("b" in s.labels), int(s.student_id)] = 1
        possible = (csgraph.maximum_bipartite_matching(csr_array(has.repeat(4, 0))) >= 0).sum() == 8
        task = draw_task(rng, q, q.options[1], shots=3, queries=1)
        assert (task is not None) == possible
        if task is not None:
            filled += 1
            chosen = [q.submissions[i] for i in np.concatenate(task[1:])]
            labels = ["b" in s.labels for s in chosen]
            assert len({s.student_id for s in chosen}) == 8
            assert labels[:6] + sorted(labels[6:]) == [True] * 3 + [False] * 3 + [False, True]
    assert 30 < filled < 170


def test_fixed_episodes_cover_the_held_out_splits():
    questions = {name: single(name, "a", 20, 25) for name in "xy"} | {"z": single("z", "a", 19, 50)}
    bare = RubricSet("set", questions, {}, ())
    everything = with_episodes(bare, episodes_per_task=3)
    assert [(e.split, e.question_id) for e in everything.episodes] == [("all", q) for q in "xxxyyy"]
    assert len({e.episode_id for e in everything.episodes}) == 6
    assert len({tuple(e.task.query < 20) for e in everything.episodes}) == 6
    assert with_episodes(everything, seed=1) is everything
    split = bare._replace(splits={"train": ("x",), "validation": ("y",)})
    first, other = (with_episodes(split, seed=seed).episodes for seed in range(2))
    assert {(e.split, e.question_id) for e in first} == {("validation", "y")}
    assert first[0].task.query.tolist() == everything.episodes[3].task.query.tolist()
    assert first[0].task.query.tolist() != other[0].task.query.tolist()
    with pytest.raises(InputError, match="nearest is 'a' of 'z', with 19 a class"):
        with_episodes(bare._replace(splits={"validation": ("z",)}))


def test_episodes_are_true_and_never_repeat_a_student():
    rng = np.random.default_rng(0)
    questions = [
        single("rare", "a", 3, 30),
        resubmitted(rng, "large", 70, 40),
        question("empty", "a", []),
        question("all share", "a", [(s, y) for s in range(9) for y in ("a", "")]),
        single("small", "a", 4, 12),
    ]
    support, query, side = draw(rubric_episodes(questions, READ, shots=(1, 5), queries=3), 10_000)
    assert support.y.shape == (10_000, 10)
    assert support.y.dtype == side.dtype == np.int32
    assert set(side) == {1, 2, 4, 5}
    submissions = [(q.question_id, s) for q in questions for s in q.submissions]
    options = [(q.question_id, o.option_id) for q in questions for o in q.options]
    truth = np.array(
        [[o in s.labels if p == q else -1 for q, s in submissions] for p, o in options], int
    )
    for part in (support, query):
        np.testing.assert_array_equal(truth[part.x[1], part.x[0]], part.y)
        np.testing.assert_array_equal(part.x[1][:, 0], side)
    rows, mask = np.hstack([support.x[0], query.x[0]]), np.hstack([support.mask, query.mask])
    students = np.array([int(s.student_id) for _, s in submissions])[rows]
    assert np.diff(np.sort(np.where(mask, students, -1 - np.arange(16)))).all()
    shots, queries = (part.mask.reshape(10_000, 2, -1).sum(axis=2) for part in (support, query))
    np.testing.assert_array_equal(queries, np.where(side < 3, 3, 2)[:, None].repeat(2, 1))
    assert len(np.unique(shots[side == 1], axis=0)) == 25
    assert shots[side == 5].max(axis=0).tolist() == [5, 2]
    # Every submission is drawn, and as often for one part as for the other.
    in_support, in_query = (
        np.bincount(p.x[0][side == 1][p.mask[side == 1]]) for p in (support, query)
    )
    assert in_support[33:].all()
    assert (abs(in_support - in_query) <= 4.5 * np.sqrt(in_support + in_query)).all()


def test_weights_are_shared_among_a_questions_options():
    questions = [single("x", "abc", 5, 5), single("y", "a", 5, 5), single("z", "a", 5, 5)]
    keys = jax.random.split(jax.random.key(0), 4000)
    sides = jax.jit(lambda sample: jax.vmap(sample)(keys).side)
    for weights, shares in [(None, [0.2] * 5), ([3, 0, 2], [0.2, 0.2, 0.2, 0, 0.4])]:
        side = sides(rubric_episodes(questions, READ, weights=weights))
        np.testing.assert_allclose(np.bincount(side) / 4000, shares, atol=0.03)


def test_memory_is_linear_in_the_labels():
    small = [single(str(i), "abcde", 4, 4) for i in range(100)]
    sample = rubric_episodes([single("large", "a", 1000, 15_000), *small], READ)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(sample)) < 200_000


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "nearest is 'a' of 'q', with 3 a class"),
        ({"shots": (3, 2)}, "least, most"),
        ({"shots": 0}, "shots must be a positive"),
        ({"weights": [1, 1]}, "one value a question"),
        ({"weights": [-1]}, "not negative"),
    ],
)
def test_errors(arguments, problem):
    with pytest.raises(ValueError, match=problem):
        rubric_episodes([single("q", "a", 3, 50)], READ, **arguments)
