"""A submission's text as HTML."""

import html
import re

import pytest

from metalearn.feedback.pages.listings import listing


def lines(markup):
    found = re.findall(r'<div data-line="\d+">(.*?)</div>', markup)
    return [html.unescape(re.sub("<.*?>", "", line)) for line in found]


@pytest.mark.parametrize("language", ["python", "c", "java"])
def test_colours_change_no_line(language):
    text = '\n\nif x < 1:\t# é <b>&\n\n    """two\n\f lines"""  /* and\ntwo */ return 0 \\'
    coloured = listing(text, language, coloured=True)
    assert lines(coloured) == lines(listing(text, language)) == text.split("\n")
    assert '<span class="t-k">if</span>' in coloured
    assert "<b>" not in coloured


def test_prose_marks_its_passages_and_nothing_marks_a_whole_answer():
    text = "It is <light>. So it floats.\nThe end."
    assert "&lt;light&gt;. <mark>So it floats.</mark></div>" in listing(text, "", spans=[(15, 28)])
    assert (
        listing(text, "", spans=[(15, 28), (15, 20)], excerpt=True).striptags() == "So it floats."
    )
    assert "<mark>" not in listing(text, "", [1, 2])
