"""16,000 submissions in bounded memory. One float32 for each pair of them would take 1 GB."""

import tracemalloc

import numpy as np
from scipy import sparse

from metalearn.feedback.deciding.assessment import assess
from metalearn.feedback.records.gradebooks import DEFERRED
from metalearn.prototransformer.kernel import features
from metalearn.prototransformer.kernel.patterns import VIEWS

from .support import first, world

SUBMISSIONS = 16_000


def with_peak_megabytes(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_describing(monkeypatch):
    monkeypatch.setattr(features, "_LANDMARKS", 128)
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(np.float32(rng.random((SUBMISSIONS, 64)) < 0.05))
    found = features.Incidence(matrix, np.arange(64) % len(VIEWS), np.arange(64))
    embeddings = rng.standard_normal((SUBMISSIONS, 3, 4), np.float32)
    (described, _), peak = with_peak_megabytes(features.describe, found, embeddings)
    assert len(described.views) == SUBMISSIONS
    assert peak < 300


def test_deciding():
    predictor, students, truth = world(0, n=SUBMISSIONS)
    said, peak = with_peak_megabytes(assess, predictor, students, first(truth, 200))
    assert (said.decision != DEFERRED).mean() > 0.7
    assert peak < 60
