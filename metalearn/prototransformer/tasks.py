"""The check that a task refers to its question's submissions."""

import numpy as np

from metalearn.data.rubrics import Question, RubricTask


def checked(question: Question, task: RubricTask) -> RubricTask:
    """`task` with integer arrays, or a ValueError that names what is wrong with it."""
    name, size = f"The task for {task.option.option_id!r}", len(question.submissions)
    parts = []
    for field in ("positive", "negative", "query"):
        rows = np.asarray(getattr(task, field))
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise ValueError(
                f"{name} needs positions [n] as `{field}`, not {rows.dtype}{list(rows.shape)}. "
                "np.flatnonzero turns a mask into positions."
            )
        if len(outside := rows[(rows < 0) | (rows >= size)]):
            raise ValueError(f"{name} has position {outside[0]}, but there are {size} submissions")
        parts.append(rows.astype(int))
    if not len(parts[0]) + len(parts[1]):
        raise ValueError(f"{name} has no support")
    if len(both := np.intersect1d(parts[0], parts[1])):
        raise ValueError(f"{name} has position {both[0]} as both positive and negative")
    return RubricTask(task.option, *parts)
