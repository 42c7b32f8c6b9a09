"""Few-shot classification as a scikit-learn estimator."""

import inspect
import os
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from metalearn._checks import check_counts
from metalearn.base import Episode, Examples, Learner, PyTree
from metalearn.classify import stored
from metalearn.classify.assessment import Accuracy, accuracy, finite
from metalearn.classify.names import name_examples
from metalearn.classify.pile import Anchors, OneLabel, pile_sample
from metalearn.classify.sampling import Sampled
from metalearn.classify.saved import SavedModel
from metalearn.classify.scaling import fit_scaling
from metalearn.classify.several import SeveralLabels
from metalearn.errors import InputError, check_limit
from metalearn.learners.transductive import shipped_prior

MAX_EXAMPLES = 3_000
MAX_LABELS = 200
NONE_ABOVE = 0.3
"""The probability of no class above which an input gets none."""


class Decisions(NamedTuple):
    """All that a classifier says of `m` inputs.

    Attributes:
        chosen: [m] places in `classes_`, or −1 for no class. With several labels, bool [m, labels].
        probabilities: [m, classes], as `predict_proba` gives them.
        none: [m], the probability that each is of no class. With a `learner` it is 0.
    """

    chosen: np.ndarray
    probabilities: np.ndarray
    none: np.ndarray


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Learns classes from a few examples of each, with no training run.

    >>> classifier = FewShotClassifier().fit([[0, 9], [1, 8], [9, 0], [8, 1]], list("aabb"))
    >>> classifier.predict([[7, 2]]).tolist(), classifier.leave_one_out().right
    (['b'], 4)

    Args:
        learner: What classifies, which decides what `X` is.
            None: `transductive` on features [n, features], which it standardises. The classes'
            shares come from the unlabelled rows, and not from how many examples each has.
            A saved model's path: images [n, size, size, 3], uint8 or in [0, 1], which it
            preprocesses as training did.
            A `Learner` with as many ways as there are classes: its own inputs [n, ...], of which
            uint8 ones are divided by 255.
        params: A `Learner`'s. If None, it is used untrained, and features are standardised.
            For the default, `{"prior": ...}` from a `transductive` that you have meta-trained.
        none_label: What `predict` gives an input that is like no class. If None, it gives the
            likeliest class. With several labels, such an input gets none of them.
        label: The weak label: a vector [labels], or for a saved model one or more names.
            The samples take turns at the rows of a matrix [k, labels].
        samples: How many classifiers a learner draws. Their probabilities are averaged, without
            those that VMAML's rejection sampling did not accept. If it accepts none, `fit` refuses.
        seed: Decides those draws.

    Attributes:
        classes_: The classes in sorted order, which is that of a learner's ways. So for a model
            of attributes the positive class must sort last, as 1, True and "yes" do.
        features_: After `load`, the transformer that the classifier was saved with, or None.
        draws_: Which of the `samples` are in use, in the order of `sample_proba`.
        rules_: For each of those, the attributes that its rule asks for, such as ("blond hair",
            "smiling"). It is empty unless a saved model's known attributes explain the examples.
    """

    __metadata_request__fit = {"unlabelled": True, "names": True}  # noqa: RUF012

    def __init__(
        self,
        learner: Learner | str | os.PathLike[str] | None = None,
        params: PyTree = None,
        *,
        none_label: Any = None,
        label: Any = None,
        samples: int = 64,
        seed: int = 0,
    ) -> None:
        self.learner = learner
        self.params = params
        self.none_label = none_label
        self.label = label
        self.samples = samples
        self.seed = seed

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        unlabelled: ArrayLike | None = None,
        names: ArrayLike | None = None,
    ) -> Self:
        """Adapts to up to 3,000 examples.

        After a transformer, a pipeline must have "unlabelled" and "names" in `transform_input`.

        Args:
            X: [n, ...].
            y: Their classes [n]. Or, for several labels each, 0 and 1 [n, labels].
            unlabelled: [m, features], such as the rows to be predicted. Up to 4,096 of them are
                learned from. A trained `learner` ignores them.
            names: [classes, features] of the classes' names or descriptions, in sorted order. Each
                is one more example, if the names alone get many of the examples right.
        """
        x, y = validate_data(self, X, y, allow_nd=self.learner is not None, multi_output=True)
        check_limit("X", len(x), MAX_EXAMPLES, "examples")
        self.classes_, self._y = self._targets(y)
        pile = x[:0]
        if unlabelled is not None and np.size(unlabelled):
            _check_transformed(unlabelled, "unlabelled")
            pile = self._checked(unlabelled)
        if self.learner is None:
            if self.label is not None:
                raise InputError("label is a learner's, and no learner was given")
            named = x[:0] if names is None else self._named(names, x)
            pile = pile_sample(pile, x, self.seed)
            return self._solve(stored.Task(x.copy(), self._y, named, pile, self._prior()))
        if names is not None or self._y.ndim > 1:
            raise InputError("Only the default classifier takes names, or several labels a row")
        sampled = self._sample(x, pile)
        self._solver: OneLabel | SeveralLabels | Sampled = sampled
        self.draws_ = sampled.draws
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class [m] for each of `X` [m, ...], or its labels as 0 and 1 [m, labels].

        Those are the ones above one half. If every example has a label, so has each input.
        """
        chosen = self.decide(X).chosen
        if chosen.ndim > 1:
            return chosen.astype(int)
        if self.none_label is None:
            return self.classes_[chosen]
        labels = [*self.classes_.tolist(), self.none_label]
        is_mixed = isinstance(labels[0], str) != isinstance(labels[-1], str)
        return np.array(labels, object if is_mixed else None)[chosen]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """[m, classes] in the order of `classes_`, given that each input is of one of them."""
        return self.sample_proba(X).mean(0)

    def decide(self, X: ArrayLike) -> Decisions:
        """The predictions, their probabilities and that of no class, in one pass."""
        outputs = self._outputs(X).mean(0)
        return Decisions(self._chosen(outputs), outputs[:, :-1], outputs[:, -1])

    def sample_proba(self, X: ArrayLike) -> np.ndarray:
        """[samples, m, classes]: each accepted classifier's. A deterministic one has one."""
        return self._outputs(X)[..., :-1]

    def leave_one_out(self, samples: Sequence[int] | None = None) -> Accuracy | None:
        """The accuracy on each example when it is left out, with one of every other class.

        A class of one example does not count, and if all are such the result is None. With several
        labels, an example is right if all of them are.
        `samples`, such as a hypothesis's `members`, limits it to those of the drawn classifiers.
        """
        check_is_fitted(self)
        rows, outputs = self._solver.held_out
        if not len(rows):
            return None
        outputs = finite(outputs if samples is None else outputs[:, list(samples)])
        return accuracy(self._y, rows, self._chosen(outputs.mean(1)))

    def save(
        self, path: str | os.PathLike[str], features: stored.Transformer | None = None
    ) -> None:
        """Writes the fitted default classifier, with the settings of the `features` that it reads.

        The file holds the features of the examples, and of up to 4,096 unlabelled rows.
        """
        check_is_fitted(self)
        if self.learner is not None:
            raise InputError(
                "Only the default classifier is saved so. A learner has metalearn.save"
            )
        columns = getattr(self, "feature_names_in_", None)
        stored.write(
            path,
            self._task,
            features or getattr(self, "features_", None),
            classes=self.classes_.tolist(),
            none_label=np.asarray(self.none_label).item(),
            columns=None if columns is None else list(columns),
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The classifier that `save` or `metalearn classify --save` wrote.

        Raises:
            InputError: If the file is damaged or of a newer format, or its encoder has changed.
        """
        content = stored.read(path)
        self = cls(params={"prior": content.task.prior}, none_label=content.none_label)
        self.features_, self.n_features_in_ = content.transformer(path), content.task.x.shape[1]
        self.classes_, self._y = np.array(content.classes), content.task.y
        if content.columns is not None:
            self.feature_names_in_ = np.array(content.columns, object)
        return self._solve(content.task)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.learner is None
        return tags

    def _targets(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The classes, and each example's from 0. Or the labels, and which of them each has."""
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            check_limit("y", y.shape[1], MAX_LABELS, "labels")
            y = (y.toarray() if hasattr(y, "toarray") else y) > 0
            if not y.any(0).all():
                raise InputError(f"No example has the label in column {y.any(0).argmin()} of y")
            return np.arange(y.shape[1]), y
        classes, y = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if "" in classes.tolist():
            raise InputError('An example has the class "". Is an image outside the class folders?')
        if len(classes) < 2:
            raise InputError("The examples have one class, and two or more are needed")
        return classes, y

    def _named(self, names: ArrayLike, x: np.ndarray) -> np.ndarray:
        _check_transformed(names, "names")
        if len(names := self._checked(names)) != len(self.classes_):
            raise InputError(f"There are {len(self.classes_)} classes, but {len(names)} names")
        members = self._y if self._y.ndim > 1 else self._y[:, None] == np.arange(len(names))
        return name_examples(names, x, members)

    def _prior(self) -> PyTree:
        if self.params is None:
            return shipped_prior()
        if not isinstance(self.params, dict) or "prior" not in self.params:
            raise InputError("Without a learner, params must be those of transductive")
        return jax.device_get(self.params["prior"])

    def _solve(self, task: stored.Task) -> Self:
        anchors = Anchors(np.concatenate([task.x, task.names]), task.pile, task.prior)
        solver = SeveralLabels if task.y.ndim > 1 else OneLabel
        self._task, self._solver = task, solver(anchors, task.y, np.arange(len(task.names)))
        self.draws_, self.rules_ = np.zeros(1, int), [tuple[str, ...]()]
        return self

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and not len(X):
            return np.empty((len(self.draws_), 0, len(self.classes_) + 1))
        return finite(self._solver.probabilities(self._checked(X)))

    def _chosen(self, outputs: np.ndarray) -> np.ndarray:
        """For `outputs` [m, classes + 1], as in `Decisions`."""
        is_none = (outputs[:, -1] > NONE_ABOVE) & (self.none_label is not None)
        best = outputs[:, :-1].argmax(1)
        if self._y.ndim == 1:
            return np.where(is_none, -1, best)
        needed = (best[:, None] == np.arange(self._y.shape[1])) & self._y.any(1).all()
        return ((outputs[:, :-1] > 0.5) | needed) & ~is_none[:, None]

    def _checked(self, X: ArrayLike) -> np.ndarray:
        return validate_data(self, X, reset=False, allow_nd=self.learner is not None)

    def _sample(self, x: np.ndarray, pile: np.ndarray) -> Sampled:
        check_counts(samples=self.samples)
        learner, params, side, saved, scaling = self.learner, self.params, self.label, None, None
        if isinstance(learner, str | os.PathLike):
            saved = SavedModel(learner)
            learner, params = saved.learner(len(self.classes_)), saved.params
            side = saved.weak_label(side)
        elif not isinstance(learner, Learner):
            raise InputError(f"learner must be a Learner or a path, not {type(learner).__name__}")
        elif np.asarray(side).dtype.kind == "U":
            raise InputError("Only a saved model knows its labels' names. Give label as a vector")
        elif params is None and x.ndim == 2:
            scaling = fit_scaling(np.concatenate([x, pile]))

        def prepare(rows: np.ndarray) -> np.ndarray:
            if rows.shape[1:] != x.shape[1:]:
                raise InputError(f"The examples have shape {x.shape[1:]}, not {rows.shape[1:]}")
            rows = _floats(scaling(rows) if scaling else rows)
            return saved.prepare(rows) if saved else rows

        init_key, sample_key = jax.random.split(jax.random.key(self.seed))
        support = Examples(prepare(x), jax.device_put(self._y.astype(np.int32)))
        sides = None
        if side is not None:
            rows = np.atleast_2d(side).astype(np.float32)
            side, sides = rows[0], rows.take(range(self.samples), 0, mode="wrap")
        if params is None:
            params = jax.jit(learner.init)(init_key, Episode(support, support, side))
        keys = jax.random.split(sample_key, self.samples)
        sampled = Sampled(learner, params, keys, support, sides, prepare)
        self.rules_ = [saved.rule(pair) if saved else () for pair in sampled.attributes]
        return sampled


def _check_transformed(rows: ArrayLike, name: str) -> None:
    """Refuses rows that a pipeline has passed on as they were, while it transformed the examples.

    scikit-learn does not tell a step that it is in a pipeline, so only the call stack can.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "fit" and isinstance(
            pipe := frame.f_locals.get("self"), Pipeline
        ):
            passed = {k for k, v in frame.f_locals.get("params", {}).items() if v is rows}
            transforms = any(step not in (None, "passthrough") for _, step in pipe.steps[:-1])
            if transforms and passed - set(pipe.transform_input or ()):
                raise InputError(
                    f"This pipeline transforms X but not {name}. Give it transform_input="
                    f"['{name}'], after sklearn.set_config(enable_metadata_routing=True), and "
                    f"call fit(X, y, {name}=...)"
                )


def _floats(x: np.ndarray) -> np.ndarray:
    """float64 stays so where JAX allows it. All else becomes float32."""
    dtype = jax.dtypes.canonicalize_dtype(x.dtype) if x.dtype == np.float64 else np.float32
    return x.astype(dtype) / (255 if x.dtype == np.uint8 else 1)
