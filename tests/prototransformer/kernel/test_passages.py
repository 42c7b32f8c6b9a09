"""The passages beside a remark: the place that matters, or none."""

import numpy as np
import pytest

from metalearn import InputError, prototransformer as pt
from metalearn.data import Question, Submission
from metalearn.prototransformer.kernel.passages import sentences

FILLERS = [
    f"The {thing} {verb}."
    for thing in ("jar", "cup", "block", "water", "scale")
    for verb in ("was cold", "is on the table", "looks blue", "was weighed")
]
PROGRAM = """def mean(values):
    {a} = 0
    for {b} in values:
        {a} += {b}

    {extra}
    return {a} {operator} len(values)
"""
Y = np.arange(40)[:, None] % 4 == 0


def question_of(texts, language, students=None):
    ids = [str(i) for i in range(len(texts))]
    work = map(Submission, ids, students or ids, texts)
    return Question("q", "", "", language, (), tuple(work))


def shown(question, beliefs, asked=Y):
    found = pt.find_passages(question, beliefs, asked)
    assert sorted(found) == [*map(tuple, np.argwhere(asked).tolist())]
    texts = [submission.text for submission in question.submissions]
    return [[texts[row][a:b] for a, b in spans] for (row, _), spans in sorted(found.items())]


def paragraphs():
    rng, texts = np.random.default_rng(0), []
    for has in Y[:, 0]:
        parts = rng.choice(FILLERS, 3, replace=False).tolist()
        parts[rng.integers(3)] = "Heavy things always sink!" if has else "Dense things sink."
        texts.append("  ".join(parts) + "\r\n")
    return texts


def programs():
    rng = np.random.default_rng(0)
    extras = "# done", "assert values", "values = list(values)", "pass"
    return [
        PROGRAM.format(
            a=f"s{i}", b=f"v{i}", extra=rng.choice(extras), operator="//" if has else "/"
        )
        for i, has in enumerate(Y[:, 0])
    ]


def test_prose_gets_the_sentence_that_matters():
    question = question_of(paragraphs(), "english")
    assert shown(question, Y) == [["Heavy things always sink!"]] * 10
    assert shown(question, np.where(np.arange(40)[:, None] > 35, np.nan, Y)) == shown(question, Y)


def test_a_program_gets_the_line_that_matters():
    expected = [[f"    return s{i} // len(values)"] for i in range(0, 40, 4)]
    assert shown(question_of(programs(), "python"), Y) == expected


@pytest.mark.parametrize(("texts", "language"), [(paragraphs(), "text"), (programs(), "python")])
def test_nothing_is_shown_without_evidence_from_other_students(texts, language):
    unrelated = np.random.default_rng(0).random((40, 5)) < 0.3
    assert not any(shown(question_of(texts, language), unrelated, unrelated))
    assert not any(shown(question_of(texts, language), np.ones((40, 1))))
    assert not any(shown(question_of(texts, language), np.full((40, 1), np.nan)))
    students = ["one" if has else str(i) for i, has in enumerate(Y[:, 0])]
    assert not any(shown(question_of(texts, language, students), Y))


@pytest.mark.parametrize("language", ["english", "python"])
@pytest.mark.parametrize("text", ["sink(heavy)", "\nsink(heavy)\n\n", "", "\n\n", "# a\n# b"])
def test_a_whole_answer_is_never_a_passage(text, language):
    texts = [text if has else "float(light)" for has in Y[:, 0]]
    assert not any(shown(question_of(texts, language), Y))


def test_evidence_on_every_line_is_not_local():
    good = "".join(f"x{i} = f(y) + {i}\n" for i in range(8))
    texts = [good.replace("+", "-") if has else good for has in Y[:, 0]]
    assert not any(shown(question_of(texts, "python"), Y))


def test_an_options_passages_do_not_depend_on_the_other_options():
    question, both = question_of(programs(), "python"), np.c_[Y, ~Y]
    together = pt.find_passages(question, both, np.ones_like(both))
    assert pt.find_passages(question, Y, Y).items() <= together.items()
    with pytest.raises(InputError, match=r"the shape \(40, options\)"):
        pt.find_passages(question, both, Y)


def test_sentences_cover_the_text_once():
    text = 'Dr. Li said "it melts." It is 0.5 g, i.e. light… 水が沸騰した。氷は溶けない。'
    expected = [
        'Dr. Li said "it melts."',
        "It is 0.5 g, i.e. light…",
        "水が沸騰した。",
        "氷は溶けない。",
    ]
    assert [text[a:b] for a, b in sentences(text)] == expected
    rng = np.random.default_rng(0)
    for _ in range(200):
        text = "".join(rng.choice([*".!? \n\r\u2028。)1", "word", "e.g"], rng.integers(30)))
        parts = [text[a:b] for a, b in sentences(text)]
        assert "".join("".join(parts).split()) == "".join(text.split())
        assert all(part and "\n" not in part for part in parts)
