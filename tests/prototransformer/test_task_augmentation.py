import ast
import re

import numpy as np
import pytest

from metalearn.data.rubrics import Option, Question, Submission
from metalearn.data.rubrics.courses import generate_course
from metalearn.prototransformer.augmentation import MASK, augment, parse_outcome

NONE = {"cloze": 0, "compile": 0, "mutation": 0}


def question(name, language, texts):
    """Ten options, and two submissions a student."""
    submissions = (Submission(f"{name}{i}", str(i // 2), text) for i, text in enumerate(texts))
    options = tuple(Option(str(i), "", "") for i in range(10))
    return Question(name, "", "", language, options, tuple(submissions))


@pytest.fixture(scope="module")
def sources():
    rng, course = np.random.default_rng(0), generate_course(students=60)
    words = ["Salt", "salt", "sand", "water", "melts", "stays", "in", "the", "cup", "jar"]
    c = 'int main() {{\n int a = {};\n if (a {} 3) {{ printf("%d", a + 1); }}\n return 0;\n}}\n'
    return {
        "python": question("p", "python", [])._replace(
            submissions=course.questions["largest"].submissions
        ),
        "c": question("c", "c", [c.format(i, rng.choice(["<", ">="])) for i in range(120)]),
        "english": question("e", "english", [" ".join(rng.choice(words, 4)) for _ in range(240)]),
    }


def pairs(synthetic, source):
    """Each submission of a synthetic question with its original, once the whole is checked."""
    originals = {s.submission_id: s for s in source.submissions}
    size = len(synthetic.submissions)
    assert synthetic.synthetic
    assert 20 <= size <= 50
    assert len({s.student_id for s in synthetic.submissions}) == size
    assert (
        sum(s.labels == {synthetic.options[0].option_id} for s in synthetic.submissions) == size / 2
    )
    for submission in synthetic.submissions:
        original = originals[submission.submission_id.split("/")[0]]
        assert submission.student_id == original.student_id
        yield submission, original


@pytest.mark.parametrize("language", ["python", "c", "english"])
def test_cloze_hides_one_token_and_shows_neither(sources, language):
    made = augment([sources[language]], **NONE | {"cloze": 0.3})
    assert made
    fold = str.lower if language == "english" else str
    for synthetic in made:
        both = re.findall("'(.+?)'", synthetic.options[0].name)
        for new, old in pairs(synthetic, sources[language]):
            assert MASK in new.text
            assert fold(new.text.replace(MASK, both[not new.labels])) == fold(old.text)
            assert not set(both) & set(re.findall(r"\w+|[<>=]+", fold(new.text.replace(MASK, " "))))


@pytest.mark.parametrize("language", ["python", "c"])
def test_compile_labels_are_the_outcomes(sources, language):
    made = augment([sources[language]], **NONE | {"compile": 0.4})
    assert len(made) == 4
    for synthetic in made:
        both = re.findall("'(.+?)'", synthetic.options[0].name)
        for new, old in pairs(synthetic, sources[language]):
            assert parse_outcome(new.text, language) == both[not new.labels]
            assert 0 <= len(old.text) - len(new.text) <= len("return ")
            if language == "python" and both[not new.labels] != "parses":
                with pytest.raises(SyntaxError):
                    ast.parse(new.text)


def test_outcomes():
    texts = ["int f() { g(); }", "int f() { g();", "int f() { return 0 }", "int f() { g(1 2 3); }"]
    expected = ["parses", "unbalanced brackets", "missing token", "unexpected token"]
    assert [parse_outcome(text, "c") for text in texts] == expected


@pytest.mark.parametrize("language", ["python", "c"])
def test_only_the_positives_are_mutated(sources, language):
    made = augment([sources[language]], **NONE | {"mutation": 0.3})
    assert len(made) == 3
    for synthetic in made:
        for new, old in pairs(synthetic, sources[language]):
            assert (new.text != old.text) == bool(new.labels) == bool(new.fault_lines)
            for line in new.fault_lines:
                assert new.text.split("\n")[: line - 1] == old.text.split("\n")[: line - 1]


def test_shares_and_seeds(sources):
    made = augment(sources.values(), cloze=0.2, compile=0.04, mutation=0.07)
    kinds = [q.options[0].option_id for q in made]
    assert kinds == ["cloze"] * 6 + ["compile"] + ["mutation"] * 2
    assert len({q.question_id for q in made}) == 9
    assert augment([*sources.values(), *made], **NONE | {"mutation": 0.07}) == made[-2:]
    assert augment(sources.values(), **NONE | {"cloze": 0.2}, seed=1) != made[:6]
    assert {q.options[0].option_id for q in augment([sources["english"]])} == {"cloze"}
    assert augment([]) == augment([question("q", "c", [""] * 50), question("r", "c", [])]) == []
    with pytest.raises(ValueError, match="cloze must be a share"):
        augment([], cloze=-1)
