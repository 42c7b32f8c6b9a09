import io
import random
import sys
import tokenize

import numpy as np
import pytest

from metalearn.data.rubrics import Question, Submission
from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.code.mutations import mutate
from metalearn.prototransformer.code.preprocessing import preprocess
from metalearn.prototransformer.code.syntax import LANGUAGES, parse, places, tokens, walk

PYTHON = "def größe(n):  # 大小\r\n    数 = n ** 2 + \\\n 1.5\n    return [数, n] >= [0]\n"


def test_tokens_match_pythons_own():
    kinds = (tokenize.NAME, tokenize.OP, tokenize.NUMBER)
    theirs = tokenize.generate_tokens(io.StringIO(PYTHON).readline)
    expected = [(token.string, token.start[0] - 1) for token in theirs if token.type in kinds]
    assert [(token.text, token.line) for token in tokens(PYTHON, "python")] == expected


def test_c_and_prose():
    found = tokens('/* a\nb */ n++; // c\nf("x\\n")', "c")
    assert " ".join(token.text for token in found) == 'n ++ ; f ( " x \\n " )'
    assert found[0] == ("n", "identifier", 1, 10, 11)
    assert [token[:3] for token in tokens("Вода\u2028boils,\n99.5", "english")] == [
        ("Вода", "word", 0),
        ("boils", "word", 0),
        (",", "punctuation", 0),
        ("99.5", "number", 1),
    ]
    with pytest.raises(ValueError, match="Cannot parse 'cobol'"):
        parse("", "cobol")


def test_walks_are_in_pre_order():
    def recursive(node):
        return [node, *(found for child in node.children for found in recursive(child))]

    tree = parse(PYTHON, "python")
    assert list(walk(tree)) == [place.node for place in places(tree)] == recursive(tree.root_node)
    assert all(p.node.parent == (p.parent and p.parent.node) for p in places(tree))


@pytest.mark.parametrize("language", LANGUAGES)
def test_deep_nesting_needs_no_recursion(language):
    text = "x = " + "(" * 3000 + "1" + ")" * 3000 + ";"
    assert len(tokens(text, language)) == 6004
    assert mutate(text, language, np.random.default_rng(0), "off-by-one").line == 1


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (
            "".join("\t" * (i // 8) + " " * (i % 8) + "if x:\n" for i in range(600)) + "'a'",
            "python",
        ),
        ("/* " * 4000, "c"),
        ("x" * (syntax.MAX_PARSED_BYTES + 1), "python"),
    ],
    ids=["indentation", "unclosed comments", "size"],
)
def test_texts_that_would_crash_or_stall_the_parser_become_prose(text, language):
    assert parse(text, language).root_node.has_error
    assert tokens(text, language) == tokens(text, "english")


def test_a_long_program_is_parsed():
    assert not parse(PYTHON * 100, "python").root_node.has_error


@pytest.mark.parametrize("language", LANGUAGES)
def test_fuzz(language):
    pieces = [*"()[]{}:;,.=+<*\"'\\#\n\n\t  \r\0\ud800é😀\u2028\ufeff1", "myName", "x", "/*", "*/"]
    pieces += ["def ", "int ", "return ", "lambda ", "for x in y:", "#define ", "x = 1;", "f(x)"]
    rng, generator = random.Random(0), np.random.default_rng(0)
    for _ in range(400):
        text = "".join(rng.choices(pieces, k=rng.choice([0, 2, 4, 10, 40])))
        position = 0
        for token in tokens(text, language):
            assert position <= token.start < token.end
            assert token.text == text[token.start : token.end]
            assert token.line == text.count("\n", 0, token.start)
            position = token.end
        if not any(comment in text for comment in ("#", "/*", "//", "\\")):
            kept = "".join(token.text for token in tokens(text, language))
            assert "".join(kept.split()) == "".join(text.split())
        question = Question("q", "", "", language, (), (Submission("a", "a", text),))
        for mode in ("rename", "snake_case"):
            assert preprocess(question, mode).submissions[0].text.count("\n") == text.count("\n")
        mutant = mutate(text, language, generator)
        assert mutant is None or 1 <= mutant.line <= mutant.text.count("\n") + 1


@pytest.mark.parametrize("module", ["tree_sitter", "tree_sitter_c"])
def test_a_missing_extra_says_what_to_install(monkeypatch, module):
    syntax._grammar.cache_clear()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"{module} cannot .*metalearn-jax\[text\] @ git"):
        parse("int x;", "c")
