"""The marks, adjustments and comments that come with imported work."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from metalearn._io.text import storable
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.store import intake, labels, rubrics
from metalearn.feedback.store.adjustments import Adjustment, read_adjustment, set_adjustments
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.workflow.intake.placing import Placed, Placer


def add_marks(
    placer: Placer,
    placed: Sequence[Placed],
    ids: Mapping[str, str],
    unwanted: Collection[str],
    source: str,
) -> tuple[int, list[str]]:
    """Records the marks that no import has given before, so that a repeat undoes no label.

    Returns:
        Their number, and the submissions whose marks are those of a text that they had earlier.
    """
    course, question_id = placer.course, placer.question_id
    imported, entries, stale = intake.imported_marks(course, question_id), [], []
    rubric = rubrics.read_rubric(course, question_id)
    exclusive = [[rubric.options[i].option_id for i in group] for group in rubric.exclusive]
    for work, _, slots in (each for each in placed if each.work.marks):
        marks = {ids.get(k, k): bool(mark) for k, mark in work.marks.items() if k not in unwanted}
        for group in exclusive:  # A late sheet need not have every level of a score.
            marks = dict.fromkeys(group if any(map(marks.get, group)) else (), False) | marks
        could_be_old = work.text is None and not placer.revert
        for slot in slots:
            given = imported.get((slot.key, slot.answer), {})
            fresh = [mark for mark in marks.items() if given.get(mark[0]) != mark[1]]
            former = (imported.get((slot.key, old), {}) for old in placer.former.get(slot.key, ()))
            if could_be_old and fresh and _are_stale(work, slot, marks, dict(fresh), former):
                stale.append(slot.submission_id)
            else:
                entries += [(slot.key, slot.answer, *mark) for mark in fresh]
    labels.record(course, question_id, source, entries, imported=True)
    return len(entries), stale


def _are_stale(
    work: Work,
    slot: Slot,
    marks: Mapping[str, bool],
    fresh: Mapping[str, bool],
    former: Iterable[Mapping[str, int]],
) -> bool:
    """Whether marks without a text would bring back those of a `former` text, and correct none."""
    if attempt := work.lms_ids.get("gradescope"):
        return attempt == slot.lms_ids.get("superseded")
    return any(
        fresh.keys() & old.keys() and all(old.get(key, mark) == mark for key, mark in marks.items())
        for old in former
    )


def add_adjustments(placer: Placer, placed: Sequence[Placed], source: str) -> list[str]:
    """Takes those that differ from the last import's, and returns their submissions."""
    wanted, names = {}, {}
    for slot in (slot for each in placed if each.work.adjustment for slot in each.slots):
        old = placer.before.get(slot.key)
        if slot.adjustment != (last := old.adjustment if old else Adjustment()):
            points, comment = slot.adjustment
            if old and points == last[0]:  # A new comment leaves the points that were given here.
                points = read_adjustment(placer.course, slot.key).points
            wanted[slot.key] = Adjustment(points, storable(comment))
            names[slot.key] = (
                f"{slot.submission_id} [{points:+g}]" if points else slot.submission_id
            )
    return [names[k] for k in set_adjustments(placer.course, placer.question_id, source, wanted)]
