"""A folder of class folders and a folder of other images, as a table of predictions."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from flax.errors import ScopeParamShapeError

from metalearn._io.archives import Entry
from metalearn._io.atomic import write_atomically
from metalearn._io.sheets import csv_file, text_cell
from metalearn.classify import folders
from metalearn.classify.estimator import Decisions, FewShotClassifier
from metalearn.classify.features import ImageFeatures
from metalearn.classify.folders import Read, Warn, printable
from metalearn.classify.outcome import RESULT_COLUMNS, Learned, Outcome
from metalearn.classify.report import Draws, report_page
from metalearn.classify.saved import SavedModel
from metalearn.data.images.loading import open_images
from metalearn.errors import InputError, as_input_error

_REPORTED = 1_000
"""The images on which a report compares the hypotheses."""


@dataclasses.dataclass(frozen=True)
class ImageJob:
    """The folders or zips to read, the files to write, and who is told of what is passed over."""

    labelled: Path | None
    unlabelled: Path | None
    output: Path | None
    report: Path | None
    warn: Warn

    def with_features(self, features: ImageFeatures, save: Path | None) -> Outcome:
        """Classifies with the default classifier."""
        with self._files() as (examples, others):
            known, classes = self._examples(examples, features.size, features.transform)
            pile = self._read(others, features.size, features.transform)
            classifier = FewShotClassifier(none_label="")
            classifier.fit(known.rows, _y(known, classes), pile.rows)
            classifier.classes_ = np.array(list(map(printable, classes)))
            decisions = classifier.decide(pile.rows)
            learned = _learned(classifier, known, classes)
            outcome = self._write(classes, learned, pile.files, decisions)
            if save:
                classifier.save(save, features)
            if self.report:
                draws = Draws(classifier, pile.files, decisions.probabilities[None], [], [])
                page = report_page(outcome, learned, known.files, draws)
                write_atomically(self.report, page, private=True)
        return outcome

    def with_classifier(self, classifier: FewShotClassifier, features: ImageFeatures) -> Outcome:
        """Classifies with one that is fitted."""
        with self._files() as (_, others):
            files, rows = self._read(others, features.size, features.transform)
        return self._write(
            list(map(str, classifier.classes_)), None, files, classifier.decide(rows)
        )

    def with_model(
        self, path: Path, label: Sequence[str], positive: str | None, image_size: int | None
    ) -> Outcome:
        """Classifies with a saved model, steered by the names in `label`."""
        with self._files() as (examples, others):
            model = SavedModel(path)
            size, side = model.image_size(image_size), model.weak_label(label or None)
            known, classes = self._examples(examples, size, np.asarray)
            if model.inputs.label_names or positive:
                classes = folders.positive_last(classes, positive)
            classifier = FewShotClassifier(path, label=side)
            with as_input_error(f"{path} was not trained on {size} pixels", ScopeParamShapeError):
                classifier.fit(known.rows, _y(known, classes))
            if model.inputs.label_names and not positive:
                self.warn(f"Taking {printable(classes[1])!r} as positive. --positive changes that.")
            files, rows = self._read(others, size, classifier.predict_proba)
            learned = _learned(classifier, known, classes)
            decisions = Decisions(rows.argmax(1), rows, np.zeros(len(rows)))
            outcome = self._write(classes, learned, files, decisions)
            if self.report:
                names = [] if label else list(model.label_names)
                if names:  # The samples take turns at no label, and at each label.
                    classifier.set_params(label=np.eye(len(names) + 1)[:, 1:])
                    classifier.fit(known.rows, learned.y)
                draws = self._draws(classifier, files, size, names, label)
                page = report_page(outcome, learned, known.files, draws)
                write_atomically(self.report, page, private=True)
        return outcome

    @contextlib.contextmanager
    def _files(self) -> Iterator[tuple[list[Entry], list[Entry]]]:
        with (
            open_images(self.labelled or [], self.warn) as examples,
            open_images(self.unlabelled or [], self.warn) as others,
        ):
            if self.unlabelled and not others:
                raise InputError(f"{self.unlabelled} has no images")
            if self.labelled:
                inner = self.unlabelled or self.labelled
                examples = folders.find_examples(examples, self.labelled, inner, self.warn)
            yield examples, others

    def _examples(
        self, files: list[Entry], size: int, use: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[Read, list[str]]:
        """The examples and their classes. Without one class, its images would be given others."""
        known = folders.read(files, size, use, self.warn)
        classes = sorted({file.parts[0] for file in files})
        if lost := set(classes).difference(file.parts[0] for file in known.files):
            raise InputError(f"No image of the class {printable(min(lost))!r} can be read")
        return known, classes

    def _read(self, files: list[Entry], size: int, use: Callable[[np.ndarray], np.ndarray]) -> Read:
        read = folders.read(files, size, use, self.warn)
        if files and not read.files:
            raise InputError(f"None of the images in {self.unlabelled} can be read")
        return read

    def _write(
        self, classes: list[str], learned: Learned | None, files: list[Entry], decisions: Decisions
    ) -> Outcome:
        names = [printable(file.name) for file in files]
        outcome = Outcome(list(map(printable, classes)), learned, names, decisions)
        if self.output:
            # With ./ before it, a name that a spreadsheet would run is still the file's path.
            paths = (name if text_cell(name) == name else f"./{name}" for name in names)
            rows = ([path, *cells] for path, cells in zip(paths, outcome.cells(), strict=True))
            write_atomically(self.output, csv_file(["file", *RESULT_COLUMNS], rows), private=True)
        return outcome

    def _draws(
        self,
        classifier: FewShotClassifier,
        files: list[Entry],
        size: int,
        names: Sequence[str],
        label: Sequence[str],
    ) -> Draws:
        def sample(pixels: np.ndarray) -> np.ndarray:
            return classifier.sample_proba(pixels).swapaxes(0, 1)

        spread = np.linspace(0, len(files) - 1, min(len(files), _REPORTED)).astype(int)
        files, rows = self._read([files[i] for i in spread], size, sample)
        return Draws(classifier, files, rows.swapaxes(0, 1), names, label)


def _learned(classifier: FewShotClassifier, known: Read, classes: list[str]) -> Learned:
    names = [printable(file.name) for file in known.files]
    return Learned(names, _y(known, classes), classifier.leave_one_out())


def _y(examples: Read, classes: list[str]) -> np.ndarray:
    return np.array([classes.index(file.parts[0]) for file in examples.files])
