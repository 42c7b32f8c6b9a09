"""Which answers are so alike that a person can mark them together."""

import re

import numpy as np

from metalearn import data, prototransformer as pt
from metalearn._io.cache import kept_arrays
from metalearn.feedback.workflow import PathLike
from metalearn.prototransformer.code.alike import canonical_form
from metalearn.prototransformer.code.languages import TABLES

_LAST_STOP = re.compile(r"(?<=[^\W\d]{2})[.!]+\s*\Z")


def alike_answers(
    question: data.Question, evidence: pt.Evidence | None, cache_dir: PathLike
) -> np.ndarray:
    """[n] for each submission, the position of the first of its group.

    Programs are alike if they differ only in names, comments or layout, and prose if it differs
    only in letter case, spacing or its last full stop. Different verdicts always part a group.
    Nearness would not do: one word or token can turn an answer into its opposite.
    """
    texts, language = [each.text for each in question.submissions], question.language
    if language not in TABLES:
        texts = [_LAST_STOP.sub("", text) for text in texts]

    def compute() -> list[np.ndarray]:
        return [_firsts([canonical_form(text, language) for text in texts])]

    (groups,) = kept_arrays(cache_dir, ("alike", question.question_id), (language, texts), compute)
    failed = np.zeros((len(texts), 0)) if evidence is None else evidence.failed == 1
    return _firsts([*zip(groups.tolist(), (row.tobytes() for row in failed), strict=True)])


def _firsts(keys: list) -> np.ndarray:
    seen: dict = {}
    return np.array([seen.setdefault(key, row) for row, key in enumerate(keys)])
