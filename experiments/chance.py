"""Whether a run does better than chance on its validation tasks, and what follows if not."""

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from metalearn.metrics import Estimate

STATUS = 3
"""The exit status of a run that wrote its results, and is at chance."""

_MARGIN = 1.5
"""In 95% intervals, so about three standard errors: the best of many validations is judged."""


class Chance(NamedTuple):
    """The `level` of the validation's `metric` that needs no learning."""

    metric: str
    level: float
    higher_is_better: bool = True


class Verdict(NamedTuple):
    """A validation's `score` beside `chance`, with the `loss` by which it is chosen, if any."""

    chance: Chance
    score: Estimate
    loss: float | None = None

    @property
    def above_chance(self) -> bool:
        lead = (self.score.mean - self.chance.level) * (1 if self.chance.higher_is_better else -1)
        return bool(lead > _MARGIN * self.score.interval)

    def __str__(self) -> str:
        metric, level, _ = self.chance
        return f"its validation {metric} is {self.score}, and chance is {level:.3f}"

    def record(self) -> dict[str, Any]:
        """For `metrics.json`."""
        metric, level, _ = self.chance
        return {"metric": metric, "value": self.score.mean, "chance": level, "loss": self.loss}


def judge(chance: Chance, scores: Mapping[str, Any]) -> Verdict:
    loss = scores.get("loss", math.nan)
    loss = float(loss.mean if isinstance(loss, Estimate) else loss)
    return Verdict(chance, scores[chance.metric], loss if math.isfinite(loss) else None)


def early_warning(verdict: Verdict) -> str:
    return f"Warning: the model is no better than chance so far: {verdict}."


def insist(verdict: Verdict | None) -> None:
    """Fails a run that is at chance. It is a script's last line, so the results are written."""
    if verdict and not verdict.above_chance:
        print(
            f"Error: THIS RUN HAS NOT LEARNED. The model is not clearly better than chance: "
            f"{verdict}. Its results are written, but do not report them. Train for more steps, "
            "validate on more tasks, or see 'When a run does not learn' in "
            "docs/researchers/experiments.md.",
            file=sys.stderr,
        )
        sys.exit(STATUS)
