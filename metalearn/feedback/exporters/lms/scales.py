"""Scores that are out of another maximum than their column in the LMS."""

from collections.abc import Sequence

from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Scale
from metalearn.feedback.exporters.files import figure
from metalearn.feedback.records.rubrics import Rubric


def scale_factor(
    title: str,
    maximum: float | None,
    present: Sequence[float],
    rubrics: Sequence[Rubric],
    scale: Scale | None,
) -> float:
    """What to multiply the total of these `rubrics` by. She must choose if their scales differ.

    The column `title` has a `maximum`, if the template says, and holds the `present` grades.
    """
    ours = sum(map(full_marks, rubrics))
    stated = all(rubric.out_of is not None for rubric in rubrics)
    scores = f"the scores {'are out of' if stated else 'can reach'} {figure(ours)}"
    if maximum is None:
        problem = f"The template does not say what {title!r} is out of"
        differs = max(present, default=ours) > ours
        advice = "Download it again, with its maximum, or choose to keep the scores as they are"
        if differs:
            problem += f". It has a grade of {figure(max(present))}, and {scores}"
    else:
        problem = f"The column {title!r} is out of {figure(maximum)}, but {scores}"
        differs = figure(maximum) != figure(ours)
        change = "Make the two the same" if ours > 0 else "Give the rubric its starting points"
        advice = f"{change}, or choose to keep the scores as they are"
    can_rescale = min(maximum or 0, ours) > 0
    if scale == "rescale" and maximum and can_rescale:
        return maximum / ours if differs else 1.0
    if scale == "keep" or not (differs or scale):
        return 1.0
    other = " or to rescale them (--scale=rescale)" * can_rescale
    raise InputError(f"{problem}. {advice} (--scale=keep){other}.")


def full_marks(rubric: Rubric) -> float:
    """What a score is out of, or if the rubric does not say, the most that it gives."""
    if rubric.out_of is not None:
        return rubric.out_of
    gains = [max(option.points, 0) for option in rubric.options]
    rivals = ([gains[i] for i in group] for group in rubric.exclusive)
    most = rubric.base_points + sum(gains) - sum(sum(own) - max(own) for own in rivals)
    return most if rubric.ceiling is None else min(most, rubric.ceiling)
