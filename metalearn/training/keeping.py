"""What a run keeps: its best weights by validation, its checkpoints and its model file."""

import contextlib
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.metrics.intervals import Estimate
from metalearn.recipes import Recipe
from metalearn.training.checkpoints import Checkpoints, open_run
from metalearn.training.fusion import State
from metalearn.training.inputs import ModelInputs
from metalearn.training.reporting import Report
from metalearn.training.saving import save

Validate = Callable[[PyTree], Mapping[str, float | Estimate]]


class Best(NamedTuple):
    """The weights with the least validation `loss` [], which is infinite until there are any."""

    loss: np.ndarray
    params: PyTree


class Keeper:
    """Validates a run's states, and stores them if it has a work directory."""

    def __init__(
        self, validate: Validate | None, recipe: Recipe | None, inputs: ModelInputs | None
    ) -> None:
        self._validate, self._recipe, self._inputs = validate, recipe, inputs
        self._checkpoints: Checkpoints | None = None
        self.directory: Path | None = None
        self.best = Best(np.array(np.inf, np.float32), None)

    @property
    def latest(self) -> int | None:
        """The step of the newest checkpoint, if there is one."""
        return None if self._checkpoints is None else self._checkpoints.latest

    @contextlib.contextmanager
    def resuming(
        self,
        workdir: str | os.PathLike[str] | None,
        settings: dict[str, Any],
        state: State,
        steps: int,
    ) -> Iterator[State]:
        """Holds `workdir`, and gives its newest state or else the first `state`."""
        if self._validate is not None:
            self.best = self.best._replace(params=state.params)
        if workdir is None:
            yield state
            return
        self.directory = Path(workdir).expanduser().resolve()
        contents: dict[str, Any] = {"state": state, "best": self.best}
        with open_run(self.directory, settings, contents) as self._checkpoints:
            if self.latest is not None:
                if self.latest > steps:
                    raise InputError(
                        f"The run in {self.directory} is at step {self.latest}, past "
                        f"steps={steps}. Ask for at least that many, or use another work directory."
                    )
                contents = self._checkpoints.restore(contents)
            self.best = contents["best"]
            yield contents["state"]

    def validate(self, state: State, report: Report, *, remember: bool) -> Best:
        """The better of `state` and the best so far, which it replaces if `remember`."""
        if self._validate is None:
            return self.best
        step = int(state.step)
        scores = _scores(self._validate(state.model), step)
        report.write_validation(step, scores)
        loss = np.array(scores["loss"], np.float32)
        winner = Best(loss, state.model) if step and -np.inf < loss < self.best.loss else self.best
        if remember:
            self.best = winner
        return winner

    def keep(self, state: State, winner: Best) -> PyTree:
        """Saves a checkpoint, and exports and returns the weights to use."""
        chosen = winner.params if np.isfinite(winner.loss) else state.model
        if self.directory is not None and self._checkpoints is not None and state.step > 0:
            self._checkpoints.save(int(state.step), {"state": state, "best": self.best})
            save(self.directory, chosen, recipe=self._recipe, inputs=self._inputs)
        return chosen


def _scores(result: Any, step: int) -> dict[str, float]:
    if not isinstance(result, Mapping) or "loss" not in result:
        raise ValueError(f'validate must return a dict with a "loss" entry, not {result!r}')
    scores = {name: float(v.mean if isinstance(v, Estimate) else v) for name, v in result.items()}
    if not math.isfinite(scores["loss"]):
        logging.getLogger(__name__).warning(
            "The validation loss at step %d is %s, so it cannot be the best", step, scores["loss"]
        )
    return scores
