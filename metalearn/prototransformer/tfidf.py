"""The lexical baseline."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from metalearn.data.rubrics import Question, RubricTask


def tfidf_scores(question: Question, tasks: Sequence[RubricTask]) -> list[np.ndarray]:
    """For each task, probabilities [queries] by logistic regression on runs of one to three tokens.

    The TF-IDF weights come from all the question's submissions.
    """
    texts = [submission.text for submission in question.submissions]
    if not any(map(str.strip, texts)):
        return [np.full(len(task.query), 0.5) for task in tasks]
    counter = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 3), sublinear_tf=True)
    rows = counter.fit_transform(texts)

    def one(task: RubricTask) -> np.ndarray:
        support = np.concatenate([task.positive, task.negative])
        fit = LogisticRegression(C=30).fit(rows[support], np.isin(support, task.positive))
        return fit.predict_proba(rows[task.query])[:, 1]

    return [one(task) for task in tasks]
