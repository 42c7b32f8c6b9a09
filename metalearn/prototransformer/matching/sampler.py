"""Training episodes of the matching model: one pile of texts, and many tasks drawn on it.

Reading the texts is nearly all of a step's cost, so sharing it makes tasks cheap.
"""

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from metalearn.base import Episode, Examples
from metalearn.data.rubrics import Question
from metalearn.errors import InputError
from metalearn.prototransformer.code.syntax import LANGUAGES
from metalearn.prototransformer.matching.network import BLOCK, Pile
from metalearn.prototransformer.matching.spans import SPAN, Spans

TASKS = 32
"""In one episode."""

_TEXTS, _SPANS, _LANDMARKS = 64, 32 * BLOCK, 512  # The most in a pile.
_LONGEST = _SPANS // 8  # A longer text is not trained on.
_FEWEST = 4  # Students with an option, and without it, for a task to be drawn.
_SUPPORT_SHARE = 0.7  # Of the smaller class, at most.


class _Corpus(NamedTuple):
    states: Array  # [spans, SPAN, width]
    lengths: Array  # [spans]
    first_span: Array  # [submissions]
    spans: Array  # [submissions]
    students: Array  # [submissions] numbered within the question
    labels: Array  # [submissions, most options] bool
    first_row: Array  # [questions]
    rows: Array
    first_option: Array
    prose: Array
    log_weights: Array
    text: Array  # [options, 2, width]
    window: Array  # [largest question] counts from 0


def trainable(questions: Sequence[Question]) -> list[Question]:
    """The questions that can give a task. An InputError says if none can."""

    def divides(question: Question) -> bool:
        answers = question.submissions
        return any(
            all(
                len({s.student_id for s in answers if (o.option_id in s.labels) == y}) >= _FEWEST
                for y in (False, True)
            )
            for o in question.options
        )

    if not (kept := [question for question in questions if divides(question)]):
        raise InputError(
            f"No option has {_FEWEST} students with it and {_FEWEST} without it, "
            f"among the texts of up to {_LONGEST * SPAN:,} tokens that are trained on"
        )
    return kept


def without_long_texts(question: Question, spans: Spans) -> Question:
    """The part of `question` that piles are drawn from."""
    kept = itertools.compress(question.submissions, spans.counts <= _LONGEST)
    return question._replace(submissions=tuple(kept))


def pile_sampler(
    questions: Sequence[Question],
    spans: Sequence[Spans],
    texts: Sequence[np.ndarray],
    shots: tuple[int, int],
) -> Partial:
    """A sampler `key -> Episode` for `Network.learner`, in which no student occurs twice.

    The support is [2 * most shots, TASKS], and the queries are the rest of the pile. A language is
    drawn by the square root of its tokens, and then a question by its number of options. A pile is
    drawn with no regard to labels, so an option that under a tenth of the students have is rare.

    Args:
        questions: From `trainable`.
        spans: Each one's submissions.
        texts: Each one's [options, 2, width], as in `Pile`.
        shots: The least and the most support examples of a class.
    """
    tokens: collections.Counter[str] = collections.Counter()
    options: collections.Counter[str] = collections.Counter()
    for question, own in zip(questions, spans, strict=True):
        tokens[question.language] += 0 if question.synthetic else int(own.lengths.sum())
        options[question.language] += len(question.options)
    weights = [
        (1 + tokens[q.language]) ** 0.5 * len(q.options) / options[q.language] for q in questions
    ]
    rows, sizes = np.array([(len(q.submissions), len(q.options)) for q in questions]).T
    counts = np.concatenate([own.counts for own in spans])
    labels = [
        [o.option_id in s.labels for o in q.options] + [False] * (sizes.max() - len(q.options))
        for q in questions
        for s in q.submissions
    ]
    students = [[s.student_id for s in q.submissions] for q in questions]
    arrays = {
        "states": np.concatenate([own.states for own in spans]),
        "lengths": np.concatenate([own.lengths for own in spans]),
        "first_span": counts.cumsum() - counts,
        "spans": counts,
        "students": np.concatenate([np.unique(own, return_inverse=True)[1] for own in students]),
        "labels": np.array(labels),
        "first_row": rows.cumsum() - rows,
        "rows": rows,
        "first_option": sizes.cumsum() - sizes,
        "prose": np.array([q.language not in LANGUAGES for q in questions], np.int32),
        "log_weights": np.log(weights),
        "text": np.concatenate(texts),
        "window": np.arange(max(rows.max(), _TEXTS)),
    }
    return Partial(functools.partial(_episode, shots), _Corpus(**jax.device_put(arrays)))


def _episode(shots: tuple[int, int], corpus: _Corpus, key: Array) -> Episode:
    keys = jax.random.split(key, 5)
    question = jax.random.categorical(keys[0], corpus.log_weights)
    rows, real = _draw_texts(corpus, question, keys[1])

    counts = corpus.spans[rows] * real
    ends, slots = counts.cumsum(), jnp.arange(_SPANS)
    owners = jnp.minimum(jnp.searchsorted(ends, slots, side="right"), _TEXTS - 1)
    used = slots < ends[-1]
    spans = jnp.where(used, (corpus.first_span[rows] - ends + counts)[owners] + slots, 0)
    weights = jnp.float32(jnp.arange(SPAN)[None] < (corpus.lengths[spans] * used)[:, None])
    weights = weights.at[0, 0].set(1)  # Even if every text was too long.
    landmarks = jax.random.choice(keys[2], weights.size, (_LANDMARKS,), p=weights.ravel())

    labels = corpus.labels[rows]
    members = jnp.stack([~labels, labels]) & real[None, :, None]
    usable = members.sum(1).min(0) >= _FEWEST
    chosen = jax.random.categorical(keys[3], jnp.where(usable, 0, -1e9), shape=(TASKS,))
    members = (members & usable[None, None])[:, :, chosen]
    task = jax.vmap(functools.partial(_draw_task, shots), (2, 0), 1)
    support, query = task(members, jax.random.split(keys[4], TASKS))
    text = corpus.text.at[corpus.first_option[question] + chosen].get(mode="clip")
    real, prose = real.at[0].set(True), corpus.prose[question]
    pile = Pile(corpus.states[spans], weights, owners, real, landmarks, prose, text)
    return Episode(support, query, pile)


def _draw_texts(corpus: _Corpus, question: Array, key: Array) -> tuple[Array, Array]:
    """Rows [_TEXTS] of different students, and which of them fit in a pile."""
    rows = jnp.minimum(corpus.first_row[question] + corpus.window, len(corpus.spans) - 1)
    allowed = (corpus.window < corpus.rows[question]) & (corpus.spans[rows] <= _LONGEST)
    first, second = jax.random.split(key)
    ranks = jnp.where(allowed, jax.random.permutation(first, len(rows)), -1)
    students = corpus.students[rows]
    allowed &= ranks == jax.ops.segment_max(ranks, students, len(rows))[students]
    _, chosen = lax.top_k(jnp.where(allowed, jax.random.uniform(second, rows.shape), -1), _TEXTS)
    rows, allowed = rows[chosen], allowed[chosen]
    return rows, allowed & (corpus.spans[rows].cumsum() <= _SPANS)


def _draw_task(shots: tuple[int, int], members: Array, key: Array) -> tuple[Examples, Examples]:
    """A support and its queries, for `members` [class, texts]."""
    (least, most), (first, second) = shots, jax.random.split(key)
    noise = jnp.where(members, jax.random.uniform(first, members.shape), -1)
    _, rows = lax.top_k(noise, min(most, _TEXTS))
    room = jnp.int32(_SUPPORT_SHARE * members.sum(1).min())
    counts = jnp.minimum(jax.random.randint(second, (2, 1), least, most + 1), room)
    mask = (jnp.arange(rows.shape[1])[None] < counts).ravel()
    y = jnp.arange(2).repeat(rows.shape[1])
    left = members.any(0) & ~jnp.zeros(_TEXTS, bool).at[rows.ravel()].max(mask)
    support = Examples(rows.ravel(), jnp.where(mask, y, -1))
    return support, Examples(jnp.arange(_TEXTS), jnp.where(left, jnp.int32(members[1]), -1))
