"""What a run of `metalearn classify` found, and the file that it writes."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metalearn._io.sheets import text_cell
from metalearn.classify.assessment import Accuracy, label_next
from metalearn.errors import InputError

RESULT_COLUMNS = ["prediction", "probability"]


class Outcome(NamedTuple):
    """The predictions for `m` images or rows, from `n` examples.

    Attributes:
        classes: Their names.
        examples: The name [n] of each example: its file or its row.
        y: Their classes [n].
        names: The name [m] of each that was predicted.
        probabilities: [m, classes].
    """

    classes: Sequence[str]
    examples: Sequence[str]
    y: np.ndarray
    accuracy: Accuracy | None
    names: Sequence[str]
    probabilities: np.ndarray

    def cells(self) -> Iterator[list[str]]:
        """The `RESULT_COLUMNS` of each prediction."""
        for row in self.probabilities:
            yield [text_cell(self.classes[row.argmax()]), f"{row.max():.3f}"]

    def summary(self) -> Iterator[str]:
        """Lines for the user."""
        yield f"Examples: {self._counts(self.y)}"
        yield f"Predicted: {self._counts(self.probabilities.argmax(1))}"
        if self.accuracy is None:
            yield "Leave-one-out accuracy: unknown, since no class has two examples."
        else:
            yield f"Leave-one-out accuracy: {self.accuracy}"
            if mistakes := [self.examples[row] for row in self.accuracy.mistakes]:
                more = f", and {len(mistakes) - 10:,} more" if len(mistakes) > 10 else ""
                yield f"Wrong when left out: {', '.join(mistakes[:10])}{more}"
        yield "Label these next, which it is least sure of:"
        for row in label_next(self.probabilities):
            best, second = np.argsort(-self.probabilities[row])[:2]
            yield f"  {self.names[row]}  ({self.classes[best]} or {self.classes[second]})"

    def _counts(self, y: np.ndarray) -> str:
        counts = collections.Counter(y.tolist())
        return ", ".join(f"{name} {counts[i]:,}" for i, name in enumerate(self.classes))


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
