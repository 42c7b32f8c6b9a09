"""What an import does to the grades that a question has."""

import collections
from collections.abc import Sequence

from metalearn.feedback.importers.scoring import TOLERANCE
from metalearn.feedback.records.gradebooks import UNCHECKED, Gradebook
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.intake.placing import Placed


def read_grades(course: Course, question_id: str) -> Gradebook:
    # It loads pandas, which a question's first import can do without.
    from metalearn.feedback.store.gradebook import read_gradebook

    return read_gradebook(course, question_id)


def changed_labels(before: Gradebook, after: Gradebook) -> dict[str, list[str]]:
    changes = collections.defaultdict(list)
    rows = {key: row for row, key in enumerate(after.keys.tolist())}
    columns = {option.option_id: i for i, option in enumerate(after.rubric.options)}
    options = [(i, o) for i, o in enumerate(before.rubric.options) if o.option_id in columns]
    had, has = before.marks.tolist(), after.marks.tolist()
    for old, key in enumerate(before.keys.tolist()):
        if (row := rows.get(key)) is None:
            continue
        name = after.submission_ids[row]
        marks = ((o, had[old][i], has[row][columns[o.option_id]]) for i, o in options)
        differing = [(option, new) for option, was, new in marks if was not in (UNCHECKED, new)]
        if any(new == UNCHECKED for _, new in differing):
            changes["Submissions that lose labels"].append(name)
        changes["Labels that change"] += [
            f"{name}: {option.name} to {'yes' if new else 'no'}"
            for option, new in differing
            if new != UNCHECKED
        ]
        is_adjusted = before.adjustments[old] and after.adjustments[row]
        if is_adjusted and before.answers[old] != after.answers[row]:
            changes["New texts that keep an adjustment"].append(name)
    return changes


def differing_scores(book: Gradebook, placed: Sequence[Placed]) -> dict[str, list[str]]:
    """The file's points give its scores, so only what was done in the course can change one."""
    ours = dict(zip(book.keys.tolist(), book.scores.tolist(), strict=True))
    names = [
        f"{slot.submission_id} has {ours[slot.key]:g} for {work.score:g}"
        for work, _, slots in placed
        for slot in slots
        if work.score is not None and abs(ours[slot.key] - work.score) > TOLERANCE
    ]
    return {"Scores that differ from the file's, through edits or labels made here": names}
