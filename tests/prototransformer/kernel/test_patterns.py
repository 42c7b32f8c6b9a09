"""Patterns, and the features that are made of them."""

import numpy as np
import pytest
from scipy import sparse

from metalearn.prototransformer.kernel import features
from metalearn.prototransformer.kernel.patterns import VIEWS, find_patterns

PYTHON = "def f(xs):\n    total = 0\n    for x in xs:\n        total += x\n    return total\n"
C = 'int main() {\n  int a, b = 1;\n  scanf("%d", &a);\n  printf("%d\\n", a + b);\n}\n'


def listed(text, language, *views):
    found = find_patterns(text, language)
    patterns = zip(found.views, found.keys, found.lines, strict=True)
    return [pattern for pattern in patterns if VIEWS[pattern[0]] in views]


def keys(text, language, *views):
    return {pattern[:2] for pattern in listed(text, language, *views)}


def health(text, language):
    found = listed(text, language, "health")
    return {(key if isinstance(key, str) else key[0], line) for _, key, line in found}


def test_only_words_see_the_names_of_variables_and_comments():
    other = PYTHON.replace("total", "acc").replace("xs", "items") + "# done\n"
    assert keys(PYTHON, "python", *VIEWS[1:]) == keys(other, "python", *VIEWS[1:])
    assert keys(PYTHON, "python", "words") != keys(other, "python", "words")


def test_the_wrong_variable_changes_roles_and_flow_and_not_tokens():
    other = PYTHON.replace("return total", "return x")
    same = {v for v in VIEWS if keys(PYTHON, "python", v) == keys(other, "python", v)}
    assert same == {"characters", "tokens", "nesting", "health"}


def test_health_names_the_line():
    assert health(C, "c") == set()
    assert ("unknown", 3) in health(C.replace("a + b", "a + c"), "c")
    assert ("never read", 1) in health(C.replace("a + b", "a"), "c")
    assert health(C.replace('scanf("%d", &a)', "b = 2"), "c") == {("read before it is set", 3)}
    assert (
        health("import os\ndef f(a):\n  print(sorted(a, key=len), end=os.sep)", "python") == set()
    )
    assert health(PYTHON, "python") == set()
    assert ("error", 2) in health(C.replace("&a);", "&a)"), "c")
    assert ("unknown", 4) in health(PYTHON.replace("return total", "return totl"), "python")


@pytest.mark.parametrize("language", ["python", "c", "english"])
def test_any_text_has_patterns_within_its_lines(language):
    rng = np.random.default_rng(0)
    alphabet = list(PYTHON + C + "\0\r\ud800İ语😀'")
    texts = ["".join(rng.choice(alphabet, rng.integers(80))) for _ in range(100)]
    for text in [*texts, "", "(" * 5000, "x" + "+x" * 3000]:
        last = text.count("\n")
        assert all(-1 <= line <= last for *_, line in listed(text, language, *VIEWS))


@pytest.mark.parametrize("landmarks", [1024, 16])
def test_components_keep_the_distances(landmarks, monkeypatch):
    monkeypatch.setattr(features, "_LANDMARKS", landmarks)
    rows = np.random.default_rng(0).random((40, 6))
    centred = rows - rows.mean(0)
    for form in (rows, sparse.csr_array(rows)):
        points = features.components(form)
        found, expected = (np.linalg.norm(x[:, None] - x, axis=2) for x in (points, centred))
        np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-4)
        assert np.square(points).sum(1).mean() == pytest.approx(1)


def test_patterns_that_the_same_texts_have_are_merged():
    found = features.incidence(["cat dog", "cat dog", "bird", "bird", "cat"], "english")
    described, traits = features.describe(found, np.zeros((5, 3, 4), np.float32))
    columns = described.patterns[:, traits.any(1)].T
    assert sorted(columns.astype(int).tolist()) == [
        [0, 0, 1, 1, 0],
        [1, 1, 0, 0, 0],
        [1, 1, 0, 0, 1],
    ]
    np.testing.assert_allclose(
        np.exp(traits[: len(columns), len(VIEWS)]), columns.mean(1), rtol=1e-5
    )
    assert not described.views[:, -1].any()
