"""Few-shot classification as a scikit-learn estimator."""

import inspect
import os
import traceback
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from metalearn._checks import check_counts
from metalearn.base import Episode, Examples, Learner, PyTree
from metalearn.classify.assessment import Accuracy, accuracy, finite
from metalearn.classify.head import Head, fit_scaling, pile_sample
from metalearn.classify.sampling import Sampled
from metalearn.classify.saved import SavedModel
from metalearn.errors import InputError, check_limit

MAX_EXAMPLES = 3_000


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Learns classes from a few examples of each, with no training run.

    >>> classifier = FewShotClassifier().fit([[0, 9], [1, 8], [9, 0], [8, 1]], list("aabb"))
    >>> classifier.predict([[7, 2]]).tolist(), classifier.leave_one_out().right
    (['b'], 4)

    Args:
        learner: What classifies, which decides what `X` is.
            None: a closed-form head on features [n, features], which it standardises. It takes the
            classes as equally likely, however many examples each has.
            A saved model's path: images [n, size, size, 3], uint8 or in [0, 1], which it
            preprocesses as training did.
            A `Learner` with as many ways as there are classes: its own inputs [n, ...], of which
            uint8 ones are divided by 255.
        params: A `Learner`'s. If None, it is used untrained, and features are standardised.
        label: The weak label: a vector [labels], or for a saved model one or more names.
            The samples take turns at the rows of a matrix [k, labels].
        samples: How many classifiers a learner draws. Their probabilities are averaged, without
            those that VMAML's rejection sampling did not accept. If it accepts none, `fit` refuses.
        seed: Decides those draws.

    Attributes:
        classes_: The classes in sorted order, which is that of a learner's ways. So for a model
            of attributes the positive class must sort last, as 1, True and "yes" do.
        draws_: Which of the `samples` are in use, in the order of `sample_proba`.
        rules_: For each of those, the attributes that its rule asks for, such as ("blond hair",
            "smiling"). It is empty unless a saved model's known attributes explain the examples.
    """

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012

    def __init__(
        self,
        learner: Learner | str | os.PathLike[str] | None = None,
        params: PyTree = None,
        *,
        label: Any = None,
        samples: int = 64,
        seed: int = 0,
    ) -> None:
        self.learner = learner
        self.params = params
        self.label = label
        self.samples = samples
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike, unlabelled: ArrayLike | None = None) -> Self:
        """Adapts to up to 3,000 examples `X` [n, ...] of the classes `y` [n].

        `unlabelled` [m, features], such as the rows to be predicted, improves the scaling and the
        default head's idea of each class. A trained learner ignores it. After a transformer, a
        pipeline must have `transform_input=["unlabelled"]`.
        """
        x, y = validate_data(self, X, y, allow_nd=self.learner is not None)
        check_classification_targets(y)
        check_limit("X", len(x), MAX_EXAMPLES, "examples")
        self.classes_, self._y = np.unique(y, return_inverse=True)
        if "" in self.classes_.tolist():
            raise InputError('An example has the class "". Is an image outside the class folders?')
        if len(self.classes_) < 2:
            raise InputError("The examples have one class, and two or more are needed")
        pile = x[:0]
        if unlabelled is not None and np.size(unlabelled):
            _check_transformed(unlabelled)
            pile = pile_sample(self._checked(unlabelled), self.seed)
        self._solver: Head | Sampled
        self.rules_: list[tuple[str, ...]] = [()]
        if self.learner is not None:
            self._solver = self._sample(x, pile)
        elif self.label is not None or self.params is not None:
            raise InputError("label and params are a learner's, and no learner was given")
        else:
            self._solver = Head(x, self._y, pile)
        self.draws_ = self._solver.draws
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class [m] for each of `X` [m, ...]."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """[m, classes], in the order of `classes_`."""
        return self.sample_proba(X).mean(0)

    def sample_proba(self, X: ArrayLike) -> np.ndarray:
        """[samples, m, classes]: each accepted classifier's. A deterministic one has one."""
        check_is_fitted(self)
        return finite(self._solver.probabilities(self._checked(X)))

    def leave_one_out(self, samples: Sequence[int] | None = None) -> Accuracy | None:
        """The accuracy on each example when it is left out, with one of every other class.

        A class of one example does not count, and if all are such the result is None.
        `samples`, such as a hypothesis's `members`, limits it to those of the drawn classifiers.
        """
        check_is_fitted(self)
        rows, outputs = self._solver.held_out
        return accuracy(self._y, rows, outputs if samples is None else outputs[:, list(samples)])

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


def _check_transformed(unlabelled: ArrayLike) -> None:
    """Refuses rows that a pipeline has passed on as they were, while it transformed the examples.

    scikit-learn does not tell a step that it is in a pipeline, so only the call stack can.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "fit" and isinstance(
            pipe := frame.f_locals.get("self"), Pipeline
        ):
            passed = {k for k, v in frame.f_locals.get("params", {}).items() if v is unlabelled}
            transforms = any(step not in (None, "passthrough") for _, step in pipe.steps[:-1])
            if transforms and passed - set(pipe.transform_input or ()):
                raise InputError(
                    "This pipeline transforms X but not unlabelled. Give it transform_input="
                    "['unlabelled'], after sklearn.set_config(enable_metadata_routing=True), and "
                    "call fit(X, y, unlabelled=...)"
                )


def _floats(x: np.ndarray) -> np.ndarray:
    """float64 stays so where JAX allows it. All else becomes float32."""
    dtype = jax.dtypes.canonicalize_dtype(x.dtype) if x.dtype == np.float64 else np.float32
    return x.astype(dtype) / (255 if x.dtype == np.uint8 else 1)
