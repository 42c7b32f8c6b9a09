"""An autograder's results and the reference answers, as further views and patterns."""

import functools
import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from metalearn.prototransformer.interface import Evidence
from metalearn.prototransformer.kernel.features import RANK, Features, components, pattern_view
from metalearn.prototransformer.kernel.head import Context

_READ_OUTPUTS, _READ_CHARACTERS = 4, 700  # Of each submission. The others are only compared whole.


def evidence_views(texts: Sequence[str], evidence: Evidence) -> np.ndarray:
    """[n, 3, RANK]: the verdicts and scores, the output, and the likeness to the references.

    A view for which there is nothing is all zeros.
    """
    views = np.zeros((len(texts), 3, RANK), np.float32)
    if evidence.failed.shape[1]:
        views[:, 0] = components(_outcomes(evidence.failed, evidence.scores))
    if any(map(any, evidence.outputs)):
        views[:, 1] = pattern_view(_output_patterns(evidence.outputs))
    if evidence.references:
        views[:, 2] = components(_overlaps(texts, evidence.references))
    return views


def with_evidence(
    features: Features, context: Context, views: np.ndarray, failed: np.ndarray
) -> tuple[Features, Context]:
    """With `views` from `evidence_views`, and as patterns that each test, or any, fails."""
    verdicts = np.c_[failed == 1, (failed == 1).any(1)]
    verdicts = verdicts[:, verdicts.any(0) & ~verdicts.all(0)]
    patterns = np.c_[features.patterns, verdicts]
    traits = np.pad(context.traits, ((0, verdicts.shape[1]), (0, 0)))
    tests = np.arange(len(traits)) >= len(context.traits)
    views = np.concatenate([features.views, views], 1)
    return Features(views, patterns), context._replace(traits=traits, tests=tests)


def _outcomes(failed: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """[n, columns]. The tests together count as much as whether any fails, or has no result."""
    ranks = pd.DataFrame(scores).rank(pct=True).fillna(0.5).to_numpy()
    each = np.c_[np.nan_to_num(failed, nan=0.5), ranks] / np.sqrt(failed.shape[1])
    return np.c_[each, (failed == 1).any(1), np.isnan(np.c_[failed, scores]).all(1)]


def _output_patterns(outputs: Sequence[Sequence[str]]) -> sparse.csc_array:
    """[n, patterns]: each test's whole output, and the runs of words and of their shapes in it."""
    numbers: dict[Hashable, int] = {}

    @functools.cache
    def runs(text: str) -> list[int]:
        words = re.findall(r"\w+|\W", text[:_READ_CHARACTERS])
        shapes = [re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", word)) for word in words]
        found: list[Hashable] = [*words]
        for pieces, size in ((words, 2), (words, 3), (shapes, 2), (shapes, 3)):
            found += zip(*(pieces[i:] for i in range(size)), strict=False)
        return [numbers.setdefault(run, len(numbers)) for run in found]

    rows = []
    for own in outputs:
        printed = [(test, text) for test, text in enumerate(own) if text]
        found = {numbers.setdefault(whole, len(numbers)) for whole in printed}
        found.update(*(runs(text) for _, text in printed[:_READ_OUTPUTS]))
        rows.append(np.fromiter(found, np.int32, len(found)))
    columns, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    entries = np.ones(len(columns), np.float32), columns, starts
    return sparse.csr_array(entries, (len(rows), len(numbers))).tocsc()


def _overlaps(texts: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """[n, 2 * references]: how much of each reference a text has, and how much of it they are.

    They are measured in runs of four characters, of which the rare ones count for more.
    """
    from sklearn.feature_extraction.text import HashingVectorizer  # It takes half a second.

    counter = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 4), binary=True, norm=None)
    rows = sparse.csr_array(counter.transform([*texts, *references]))
    weighted = (rows * (1 + np.log((rows.shape[0] + 1) / (rows.sum(0) + 1)))[None]).tocsr()
    n, totals = len(texts), weighted.sum(1) + 1e-9
    shared = (weighted[:n] @ rows[n:].T).toarray()
    overlaps = np.c_[shared / totals[n:], shared / totals[:n, None]]
    return (overlaps - overlaps.mean(0)) / (overlaps.std(0) + 1e-6)
