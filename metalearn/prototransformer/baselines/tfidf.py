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

_INVERSE_PENALTY = 30  # The same for every data set: it is not chosen on validation.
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


def tfidf_scores(question: Question, tasks: Sequence[RubricTask]) -> list[np.ndarray]:
    """For each task, probabilities [queries] by logistic regression on runs of one to three tokens.

    The TF-IDF weights come from all the question's submissions.
    """
    if not any(submission.text.strip() for submission in question.submissions):
        return [np.full(len(task.query), 0.5) for task in tasks]
    _, rows = _counted(question)
    return [_fitted(rows, task).predict_proba(rows[task.query])[:, 1] for task in tasks]


def _counted(
    question: Question, terms: int | None = None
) -> tuple[TfidfVectorizer, sparse.csr_matrix]:
    """The vectoriser, and the rows [submissions, terms]. Blank work gets one term, or it fails."""
    texts = [submission.text for submission in question.submissions]
    counter = TfidfVectorizer(
        token_pattern=r"\w+|\S", ngram_range=(1, 3), sublinear_tf=True, max_features=terms
    )
    return counter, counter.fit_transform(texts if "".join(texts).strip() else ["-"] * len(texts))


def _fitted(rows: sparse.csr_matrix, task: RubricTask) -> LogisticRegression:
    support = np.concatenate([task.positive, task.negative])
    labels = np.isin(support, task.positive)
    return LogisticRegression(C=_INVERSE_PENALTY).fit(rows[support], labels)
