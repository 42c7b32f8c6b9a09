"""What a run of `metalearn classify` found, and the file that it writes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metalearn._io.sheets import text_cell
from metalearn.classify.assessment import Accuracy, label_next, weighted
from metalearn.classify.estimator import Decisions
from metalearn.classify.labels import SEPARATOR
from metalearn.errors import InputError

RESULT_COLUMNS = ["prediction", "probability"]
_NAMED = 10


class Learned(NamedTuple):
    """The `n` examples of a run.

    Attributes:
        names: [n], each one's file or row.
        y: Their classes [n], or bool [n, labels].
    """

    names: Sequence[str]
    y: np.ndarray
    accuracy: Accuracy | None


class Outcome(NamedTuple):
    """The `decisions` on the `m` images or rows that have these `names`.

    Attributes:
        learned: None if the classifier was loaded.
    """

    classes: Sequence[str]
    learned: Learned | None
    names: Sequence[str]
    decisions: Decisions

    def cells(self) -> Iterator[list[str]]:
        """The `RESULT_COLUMNS` of each prediction. Of several labels, the least likely counts."""
        chosen, probabilities, none = self.decisions
        for has, row in zip(
            self._members(chosen), probabilities * (1 - none[:, None]), strict=True
        ):
            names = SEPARATOR.join(self.classes[i] for i in np.flatnonzero(has).tolist())
            yield [text_cell(names), f"{row[has].min():.3f}"] if names else ["", ""]

    def summary(self) -> Iterator[str]:
        """Lines for the user."""
        chosen, probabilities, _ = self.decisions
        predicted = self._members(chosen).any(1)
        if self.learned:
            yield f"Examples: {self._counts(self.learned.y)}"
        if self.names:
            yield f"Predicted: {self._counts(chosen)}"
        if strays := [self.names[row] for row in np.flatnonzero(~predicted).tolist()]:
            yield f"Like no class, so with no prediction: {len(strays):,} ({_some(strays, 3)})"
        if self.learned:
            yield from self._accuracy(self.learned, probabilities[predicted].sum(0))
        if len(rows := np.flatnonzero(predicted)):
            yield "Label these next, which it is least sure of:"
            for row in rows[label_next(probabilities[rows])]:
                best, second = np.argsort(-probabilities[row])[:2]
                yield f"  {self.names[row]}  ({self.classes[best]} or {self.classes[second]})"

    def _accuracy(self, learned: Learned, shares: np.ndarray) -> Iterator[str]:
        names, y, accuracy = learned
        if accuracy is None:
            yield "Leave-one-out accuracy: unknown, since no class has two examples."
            return
        whole = ", with all of a row's labels right" if y.ndim > 1 else ""
        yield f"Leave-one-out accuracy on the examples{whole}: {accuracy}"
        mixes = {
            "As the mean over classes": shares * 0 + 1,
            "For the mix that was predicted": shares,
        }
        for title, mix in mixes.items():
            if y.ndim == 1 and mix.any():
                figures = weighted(y, accuracy.mistakes, mix)
                yield "  {}: {:.0%} (95% interval {:.0%} to {:.0%})".format(title, *figures)
        if accuracy.mistakes:
            yield f"Wrong when left out: {_some([names[row] for row in accuracy.mistakes], _NAMED)}"

    def _members(self, y: np.ndarray) -> np.ndarray:
        return y if y.ndim > 1 else y[:, None] == np.arange(len(self.classes))

    def _counts(self, y: np.ndarray) -> str:
        counts = zip(self.classes, self._members(y).sum(0), strict=True)
        return ", ".join(f"{name} {count:,}" for name, count in counts)


def _some(names: Sequence[str], most: int) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def writable(path: str, suffixes: Sequence[str], *inputs: str) -> Path:
    """`path`, if a result can be written there. This is asked before the long work."""
    file = Path(path).expanduser()
    if file.is_dir() or file.suffix.lower() not in suffixes:
        raise InputError(f"{file} must be the name of a {suffixes[0]} file")
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise InputError(f"Cannot write {file}: its folder is missing or read-only")
    if any(file.resolve() == Path(other).expanduser().resolve() for other in inputs):
        raise InputError(f"{file} is the input. Write to another file")
    return file
