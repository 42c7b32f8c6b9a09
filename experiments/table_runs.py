"""A table's runs: trying settings, choosing on validation, and repeating the choice over seeds."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import plugins
import tabulation
from absl import flags
from table_kinds import Table
from table_plan import Candidate

from metalearn import InputError
from metalearn.metrics import Estimate, difference, estimate, over_seeds


class Run(NamedTuple):
    """What `metrics.json` has, and the metrics that have a value for each task."""

    metrics: dict[str, Any]
    scores: dict[str, Estimate]


class Cell(NamedTuple):
    """A row in one column.

    Attributes:
        runs: Those of the chosen settings, by seed.
        tried: The mean validation loss of each setting, if there were several. Infinity diverged.
    """

    runs: list[Run]
    tried: dict[str, float]

    @property
    def chosen(self) -> str:
        return min(self.tried, key=self.tried.__getitem__)

    def mean(self, metric: str) -> Estimate | None:
        """With its interval over seeds and tasks, or None if a run lacks it."""
        if any(run.metrics.get(metric) is None for run in self.runs):
            return None
        if all(metric in run.scores for run in self.runs):
            return over_seeds([run.scores[metric] for run in self.runs])
        mean, seeds = estimate([run.metrics[metric] for run in self.runs])
        tasks = statistics.fmean(run.metrics["intervals"][metric] or 0 for run in self.runs)
        return Estimate(mean, math.hypot(tasks, seeds if len(self.runs) > 1 else 0))

    def less(self, other: "Cell", metric: str) -> Estimate | None:
        """The difference, paired by seed and by task, or None if their tasks do not match."""
        if all(metric in run.scores for run in (*self.runs, *other.runs)):
            pairs = zip(self.runs, other.runs, strict=True)
            with contextlib.suppress(InputError):
                return over_seeds(
                    [difference(a.scores[metric], b.scores[metric]) for a, b in pairs]
                )
        return None


@dataclasses.dataclass(frozen=True)
class Runner:
    """Makes the runs of a `table` in a `folder`, or finds them there.

    Attributes:
        arguments: Flags for every run.
        plugin_files: Those that `arguments` name.
    """

    table: Table
    folder: Path
    arguments: Sequence[str]
    plugin_files: Sequence[str]
    seeds: int
    tuning_seeds: int

    def rows(
        self, planned: Mapping[str, list[list[Candidate]]]
    ) -> tuple[dict[str, list[Cell]], str]:
        """As `tabulation.rows_of`, for a plan of `table_plan`."""
        return tabulation.rows_of([*planned], lambda title: list(map(self._cell, planned[title])))

    def _cell(self, candidates: Sequence[Candidate]) -> Cell:
        best, tried = candidates[0], {}
        if len(candidates) > 1:
            tried = {each.tried: self._validation_loss(each) for each in candidates}
            best = min(candidates, key=lambda each: tried[each.tried])
            if tried[best.tried] == math.inf:
                raise FloatingPointError(f"all {len(tried)} of its settings diverged")
        return Cell([self._tested(best, seed) for seed in range(self.seeds)], tried)

    def _validation_loss(self, candidate: Candidate) -> float:
        untested = ["--notest"] if "test" in flags.FLAGS else []
        try:
            runs = [self._run(candidate, seed, untested) for seed in range(self.tuning_seeds)]
        except FloatingPointError:
            return math.inf
        losses = [run["validation"]["loss"] for run in runs]
        return math.inf if None in losses else statistics.fmean(losses)

    def _tested(self, candidate: Candidate, seed: int) -> Run:
        metrics = self._run(candidate, seed)
        return Run(metrics, tabulation.read_scores(self._workdir(candidate, seed)))

    def _run(
        self, candidate: Candidate, seed: int, shortcuts: Sequence[str] = ()
    ) -> dict[str, Any]:
        workdir = self._workdir(candidate, seed)
        if not any((workdir / name).exists() for name in (tabulation.SCORES, tabulation.DIVERGED)):
            (workdir / tabulation.FINISHED).unlink(missing_ok=True)
        arguments = [*self.arguments, *candidate.arguments, f"--seed={seed}"]
        version = plugins.checksum(candidate.method, self.plugin_files)
        return tabulation.metrics_of(
            self.table.script, candidate.flagfile, arguments, workdir, version, shortcuts
        )

    def _workdir(self, candidate: Candidate, seed: int) -> Path:
        return self.folder / f"{candidate.name}-{seed}"
