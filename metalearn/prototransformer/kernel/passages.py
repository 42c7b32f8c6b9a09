"""The passages that a student is shown beside a remark: those that matter, or none."""

import re

import numpy as np

from metalearn.data.rubrics import Question
from metalearn.errors import InputError
from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.kernel.features import incidence
from metalearn.prototransformer.kernel.highlights import Lines, judge_lines

Span = tuple[int, int]

# These were chosen on training and validation questions, as docs/feedback-results.md describes.
_SIGNIFICANT = 3.5  # The least `Lines.significance` of a passage.
_LEAD = 0.8  # Every other sentence's must be below this share of it.
_MOST_LINES, _RIVAL = 3, 0.5  # A line's weight must be at least this share of the best line's.
_ENOUGH = 0.5  # The share of all the lines' weight that the chosen ones must hold.

_SENTENCE_END = re.compile(
    r"""\n
    | [。！？]+ [」』”）]*
    | (?<! \b[^\W\d]\.[^\W\d] ) (?<! [.!?…।؟] ) [.!?…।؟]+ ["'”’)]* (?= \s )  # Not after "e.g".
    """,
    re.VERBOSE,
)
_FEWEST_LETTERS = 4  # With fewer, as in "1." or "Dr.", a piece joins the next on its line.


def find_passages(
    question: Question, beliefs: np.ndarray, asked: np.ndarray
) -> dict[tuple[int, int], list[Span]]:
    """Where in each submission the evidence for an option lies, if it lies in one place.

    That is one sentence of prose, or up to three lines of a program, and never all of an answer.
    It serves any model, since it compares the work that has an option with the work that lacks it.

    Args:
        question: All the n submissions. No label is read.
        beliefs: [n, options] the probability that each option is true of each, or NaN if unknown.
        asked: [n, options] bool, the pairs for which passages are wanted.

    Returns:
        For each (submission, option) that is asked, a list of (start, stop) in the characters of
        its text, in order. It is empty where no passage stands out.
    """
    beliefs, asked, n = np.array(beliefs, float), np.asarray(asked, bool), len(question.submissions)
    if beliefs.ndim != 2 or len(beliefs) != n or asked.shape != beliefs.shape:
        raise InputError(
            f"beliefs and asked must both have the shape ({n}, options), not {beliefs.shape} and "
            f"{asked.shape}"
        )
    known = ~np.isnan(beliefs)
    usual = beliefs.sum(0, where=known) / known.sum(0).clip(1)
    beliefs = np.where(known, beliefs, usual[None]).clip(0, 1)

    is_code = question.language in syntax.LANGUAGES
    texts = [submission.text for submission in question.submissions]
    spans = [*map(_lines if is_code else sentences, texts)]
    if not is_code:  # Each sentence becomes a line.
        texts = ["\n".join(t[a:b] for a, b in own) for t, own in zip(texts, spans, strict=True)]
        relined = (s._replace(text=t) for s, t in zip(question.submissions, texts, strict=True))
        question = question._replace(submissions=tuple(relined))
    passages: dict[tuple[int, int], list[Span]] = {
        (r, c): [] for r, c in np.argwhere(asked).tolist()
    }
    asked = asked & np.array([len(own) > 1 for own in spans], bool)[:, None]
    if asked.any():
        for lines in judge_lines(question, incidence(texts, question.language), beliefs, asked):
            chosen = _chosen_lines(lines) if is_code else _chosen_sentence(lines)
            for column, own in zip(lines.columns.tolist(), chosen, strict=True):
                passages[lines.row, column] = [spans[lines.row][i] for i in np.flatnonzero(own)]
    return passages


def sentences(text: str) -> list[Span]:
    """The sentences of `text`, less the space around them. A line break also ends one.

    >>> text = "1. It melts, e.g. at 0.5 °C.  It sinks!\\nSo"
    >>> [text[start:stop] for start, stop in sentences(text)]
    ['1. It melts, e.g. at 0.5 °C.', 'It sinks!', 'So']
    """
    found, start, seen, letters = [], 0, 0, 0
    for stop in [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]:
        letters, seen = letters + sum(map(str.isalpha, text[seen:stop])), stop
        if letters >= _FEWEST_LETTERS or stop == len(text) or text[stop - 1] == "\n":
            if piece := text[start:stop].strip():
                found.append((start := text.index(piece, start), start + len(piece)))
            start, letters = stop, 0
    return found


def _lines(text: str) -> list[Span]:
    found, start = [], 0
    for line in text.split("\n"):
        found.append((start, start + len(line.rstrip())))
        start += len(line) + 1
    return found


def _chosen_sentence(lines: Lines) -> np.ndarray:
    """[k, sentences] bool: the one that speaks for the option far more than any other."""
    second, best = np.sort(lines.significance, 1)[:, -2:].T[..., None]
    return (lines.significance == best) & (best >= _SIGNIFICANT) & (second <= _LEAD * best)


def _chosen_lines(lines: Lines) -> np.ndarray:
    """[k, lines] bool: the best few, if the class bears them out and they outweigh the rest."""
    weights = np.exp(lines.scores - lines.scores.max(1, keepdims=True, initial=-1e9))
    ranks = np.argsort(np.argsort(-weights, 1, kind="stable"), 1)
    chosen = (ranks < _MOST_LINES) & (weights >= _RIVAL) & (lines.significance >= _SIGNIFICANT)
    local = (weights * chosen).sum(1) >= _ENOUGH * weights.sum(1)
    return chosen & (local & (chosen.sum(1) < np.isfinite(lines.scores).sum(1)))[:, None]
