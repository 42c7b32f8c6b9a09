"""The lexical baseline."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from metalearn.base import PyTree
from metalearn.data.rubrics import Question, RubricTask
from metalearn.prototransformer.interface import FeedbackModel, checked

_INVERSE_PENALTY = 30
_MAP_TERMS = 512


@dataclasses.dataclass(frozen=True)
class TfidfBaseline(FeedbackModel):
    """`tfidf_scores` as a `FeedbackModel`. A line's highlight is the score of that line alone."""

    def score(
        self, params: PyTree, question: Question, tasks: Sequence[RubricTask]
    ) -> list[np.ndarray]:
        return tfidf_scores(question, [checked(question, task) for task in tasks])

    def highlight(self, params: PyTree, question: Question, task: RubricTask) -> list[np.ndarray]:
        task, (counter, rows) = checked(question, task), _counted(question)
        fit = _fitted(rows, task)
        return [
            fit.predict_proba(counter.transform(lines))[:, 1] * [bool(x.strip()) for x in lines]
            for lines in (question.submissions[row].text.split("\n") for row in task.query)
        ]

    def map_points(self, params: PyTree, question: Question) -> np.ndarray:
        return _counted(question, _MAP_TERMS)[1].toarray()


def tfidf_scores(
    question: Question,
    tasks: Sequence[RubricTask],
    *,
    characters: bool = False,
    inverse_penalty: float = _INVERSE_PENALTY,
) -> list[np.ndarray]:
    """For each task, probabilities [queries] by logistic regression on runs of one to three tokens.

    The TF-IDF weights come from all the question's submissions. `characters` adds runs of two to
    five characters, with equal weight. `inverse_penalty` is scikit-learn's C.
    """
    if not any(submission.text.strip() for submission in question.submissions):
        return [np.full(len(task.query), 0.5) for task in tasks]
    _, rows = _counted(question)
    if characters:
        counter = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        runs = counter.fit_transform(submission.text for submission in question.submissions)
        rows = sparse.hstack([rows, runs], "csr") * 0.5**0.5
    fits = ((_fitted(rows, task, inverse_penalty), rows[task.query]) for task in tasks)
    return [fit.predict_proba(queries)[:, 1] for fit, queries in fits]


def _counted(
    question: Question, terms: int | None = None
) -> tuple[TfidfVectorizer, sparse.csr_matrix]:
    """The vectoriser, and the rows [submissions, terms]. Blank work gets one term, or it fails."""
    texts = [submission.text for submission in question.submissions]
    counter = TfidfVectorizer(
        token_pattern=r"\w+|\S", ngram_range=(1, 3), sublinear_tf=True, max_features=terms
    )
    return counter, counter.fit_transform(texts if "".join(texts).strip() else ["-"] * len(texts))


def _fitted(
    rows: sparse.csr_matrix, task: RubricTask, inverse_penalty: float = _INVERSE_PENALTY
) -> LogisticRegression:
    support = np.concatenate([task.positive, task.negative])
    labels = np.isin(support, task.positive)
    return LogisticRegression(C=inverse_penalty).fit(rows[support], labels)
