"""A question and its rubric."""

import collections
from typing import NamedTuple


class RubricOption(NamedTuple):
    """One thing that a grader may tick.

    Attributes:
        option_id: Never changes, so labels outlast any edit of the rest.
        item: The heading that it stands under.
        feedback: What the student reads. If it is empty, `name`.
        points: Added to the question's `base_points` when it is true. A deduction is negative.
        exclusive: Of an item's exclusive options, at most one is true.
        test: The name of an autograder's test. The option is true just where that test fails.
    """

    option_id: str
    name: str
    item: str = ""
    feedback: str = ""
    points: float = 0.0
    exclusive: bool = False
    test: str = ""


class Rubric(NamedTuple):
    """A question, without its submissions.

    Attributes:
        base_points: A submission's score before the points of its true options.
        revision: Rises with every change that a prediction depends on.
        max_wrong: The share of the submissions that may end with any wrong option.
        references: Reference answers or solutions.
        max_points: What a score is out of, if that is not `base_points`.
        floor: The lowest score, if there is one.
        ceiling: The highest score, if there is one.
    """

    question_id: str
    prompt: str
    language: str
    base_points: float
    revision: int
    options: tuple[RubricOption, ...]
    max_wrong: float = 0.05
    references: tuple[str, ...] = ()
    max_points: float | None = None
    floor: float | None = None
    ceiling: float | None = None

    @property
    def out_of(self) -> float | None:
        """What a score is out of: `max_points`, or else `base_points` if options only deduct."""
        if self.max_points is not None:
            return self.max_points
        only_deducts = all(option.points <= 0 for option in self.options)
        return self.base_points if self.base_points > 0 and only_deducts else None

    @property
    def exclusive(self) -> list[list[int]]:
        """Groups of positions in `options`, of which at most one is true."""
        items = collections.defaultdict(list)
        for position, option in enumerate(self.options):
            if option.exclusive:
                items[option.item].append(position)
        return [group for group in items.values() if len(group) > 1]
