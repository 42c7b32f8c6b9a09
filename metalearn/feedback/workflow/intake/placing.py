"""Which of a question's submissions some work is, and whether its text replaces what they have."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.errors import InputError
from metalearn.feedback.importers.notes import listed
from metalearn.feedback.records.uploads import Work
from metalearn.feedback.store import intake, tables
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.intake.answers import Answers, Seal, fingerprint, is_blank
from metalearn.feedback.workflow.intake.owners import Owned, slots_by_id

NEW, CHANGED, UNCHANGED, FILLED = "new", "changed", "unchanged", "filled"
REREAD = "reread"
"""The files are the same, and others of them make the text."""
OLDER, BLANK = "older", "blank"
"""Why work is passed over: the course has a later text, or has one where the file has none."""


class Placed(NamedTuple):
    """`slots` are the work's rows as they now are. There are none if it was passed over."""

    work: Work
    state: str
    slots: list[Slot]


class Placer:
    """Puts one upload's work into a question. With `revert`, the file's text always wins."""

    def __init__(self, course: Course, question_id: str, revert: bool) -> None:
        self.course, self.question_id, self.revert = course, question_id, revert
        self.before = {slot.key: slot for slot in intake.read_slots(course, question_id)}
        self.former = intake.former_answers(course, question_id)
        self.dropped: list[Slot] = []
        self.kept_back: list[Slot] = []  # Members who have handed in later work of their own.
        self._next = tables.next_number(course, "submissions")
        self._answers = Answers(course, question_id)
        self._copies = collections.Counter(slot.answer for slot in self.before.values())
        self._ids = {slot.submission_id for slot in self.before.values()}
        self._carried: list[tuple[int, int, int]] = []
        self._replaced: list[tuple[int, int]] = []
        self._joined: list[tuple[int, int]] = []

    def is_other_text(self, work: Work, slot: Slot) -> bool:
        """Whether the row has a text, and neither has nor had that of `work`."""
        had = map(self._answers.fingerprint, (slot.answer, *self.former.get(slot.key, ())))
        if work.text is None or self._answers.fingerprint(slot.answer) is None:
            return False
        return fingerprint(work.text, work.originals) not in had and not self._has_files(work, slot)

    def place(self, owned: Sequence[Owned], language: str) -> list[Placed]:
        pairs = zip(owned, self._pair(owned), strict=True)
        placed = [self._place(each.work, rows, language) for each, rows in pairs]
        self._answers.save()
        slots = (s for each in placed for s in each.slots if s != self.before.get(s.key))
        intake.write_slots(self.course, self.question_id, slots)
        intake.carry_over(self.course, self._carried)
        intake.share_with_members(self.course, self._joined)
        intake.add_former_answers(self.course, self._replaced)
        if self.dropped:
            tables.begin_removal(self.course)
            intake.drop_slots(self.course, self.dropped)
            tables.sweep(self.course)
        return placed

    def _pair(self, owned: Sequence[Owned]) -> list[dict[str, Slot | None]]:
        """For each work, its students with the rows that they have already."""
        by_id, by_student = slots_by_id(list(self.before.values())), collections.defaultdict(list)
        for slot in self.before.values():
            by_student[slot.student_id].append(slot)
        counts = collections.Counter(key for each in owned for key in each.student_ids)
        free, pairs = dict(self.before), []

        def take(slots: Sequence[Slot]) -> Slot | None:
            return next((free.pop(slot.key) for slot in slots if slot.key in free), None)

        for work, student_ids, _ in owned:
            same = by_id.get(work.submission_id, ())
            pairs.append({k: take([s for s in same if s.student_id == k]) for k in student_ids})
        for each, rows in zip(owned, pairs, strict=True):
            same = by_id.get(each.work.submission_id, ())
            if len(rows) == 1 and any(s.key in free and not _order(each.work, s) for s in same):
                continue  # That row goes to this student.
            for key in rows:
                own = by_student.get(key, ())
                if rows[key] or not own or not _stands_for_its_student(each.work):
                    continue
                if counts[key] == len(own) == 1:
                    rows[key] = take(own)
                elif len(own) > 1 and each.work.text is None and not each.work.lms_ids:
                    raise InputError(
                        f"The row {each.work.submission_id!r} could be for any of that student's "
                        f"submissions {listed(s.submission_id for s in own)}. Give it one's id."
                    )
        for each, rows in zip(owned, pairs, strict=True):
            found = [slot for slot in rows.values() if slot]
            same = by_id.get(each.work.submission_id) or (found and by_id.get(found[0].team)) or []
            left = [s for s in same if s.key in free and _order(each.work, s) == 0]
            for key in [key for key in rows if not rows[key] and (each.complete or not found)]:
                rows[key] = take(left)
            for slot in (free.pop(slot.key) for slot in left if slot.key in free):
                if each.complete:
                    self.dropped.append(slot)
                else:
                    rows.setdefault(slot.student_id, slot)
        return pairs

    def _place(self, work: Work, rows: dict[str, Slot | None], language: str) -> Placed:
        team = next((s.team for s in rows.values() if s and s.team and not _order(work, s)), "")
        team = team or work.submission_id * (len(rows) > 1)
        later = [s for s in rows.values() if s and _order(work, s) < 0 and not self.revert]
        if len(later) == len(rows):
            return Placed(work, OLDER, [])
        self.kept_back += later
        rows = {key: slot for key, slot in rows.items() if slot not in later}
        lead = min(filter(None, rows.values()), key=lambda s: abs(_order(work, s)), default=None)
        mark = None if work.text is None else fingerprint(work.text, work.originals)
        state = self._compare(work, mark, lead) if lead else NEW
        if state in (OLDER, BLANK):
            return Placed(work, state, [])
        keeps = lead and state == UNCHANGED and not self._needs_seal(work, lead)
        seal = Seal(mark, work.whole) if mark else None
        answer = lead.answer if lead and keeps else self._answers.add(work, seal, language)
        slots = []
        for student_id, old in rows.items():
            slot = old or self._new_slot(work, student_id, answer)
            if lead and not old and (state != CHANGED or lead.team == team):
                self._joined.append((slot.key, lead.key))
            if slot.answer != answer and state != CHANGED and lead and slot.answer == lead.answer:
                self._carried.append((answer, slot.key, slot.answer))
            elif slot.answer != answer:
                self._replaced.append((slot.key, slot.answer))
            notes = lead.notes if lead and keeps and work.text is None else work.notes
            lms_ids = {**slot.lms_ids, **work.lms_ids}
            if state == CHANGED and (attempt := slot.lms_ids.get("gradescope")):
                lms_ids["superseded"] = "" if "gradescope" in work.lms_ids else attempt
            adjustment = work.adjustment or slot.adjustment
            slots.append(Slot(*slot[:2], student_id, answer, team, notes, lms_ids, adjustment))
        return Placed(work, state, slots)

    def _compare(self, work: Work, mark: bytes | None, slot: Slot) -> str:
        answers, is_resubmitted = self._answers, _order(work, slot) != 0
        had = answers.fingerprint(slot.answer)
        if mark is None or had is None:
            return CHANGED if is_resubmitted else UNCHANGED if mark is None else FILLED
        if mark == had or self._is_unsealed(work, slot):
            return UNCHANGED
        if self._has_files(work, slot):
            return REREAD
        if self.revert or is_resubmitted:
            return CHANGED
        if is_blank(work) and answers.has_content(slot.answer):
            return BLANK
        if uploaded := _order(work, slot, "canvas_attachment") or _order(work, slot, "attempt"):
            return CHANGED if uploaded > 0 else OLDER
        former = (answers.fingerprint(answer) for answer in self.former.get(slot.key, ()))
        return OLDER if mark in former else CHANGED

    def _has_files(self, work: Work, slot: Slot) -> bool:
        seal = self._answers.seals[slot.answer]
        return bool(work.whole and seal and seal.whole == work.whole)

    def _needs_seal(self, work: Work, slot: Slot) -> bool:
        """Whether the row has the work's text, but shares it with work whose other files differ."""
        seal = self._answers.seals[slot.answer]
        is_known = self._copies[slot.answer] > 1 or (seal and seal.whole)
        differs = work.whole and is_known and not self._has_files(work, slot)
        return bool(differs) or self._is_unsealed(work, slot)

    def _is_unsealed(self, work: Work, slot: Slot) -> bool:
        """Whether version 1 stored this work, of which it kept the text and not the other files."""
        return (
            bool(work.originals)
            and slot.notes == work.notes
            and not self._answers.stands_alone(slot.answer)
            and self._answers.fingerprint(slot.answer) == fingerprint(work.text or "")
        )

    def _new_slot(self, work: Work, student_id: str, answer: int) -> Slot:
        name = work.submission_id
        while name in self._ids:
            name += f"+{student_id}"
        self._ids.add(name)
        self._next += 1
        return Slot(self._next - 1, name, student_id, answer)


def _stands_for_its_student(work: Work) -> bool:
    """Otherwise the file has ids for both, and a student may have several submissions."""
    return bool(work.lms_ids) or work.student_id in ("", work.submission_id)


def _order(work: Work, slot: Slot, kind: str = "gradescope") -> int:
    """Above 0 if the work was handed in after the row's, by a `kind` of id that rises with time."""
    new, old = work.lms_ids.get(kind, ""), slot.lms_ids.get(kind, "")
    return int(new) - int(old) if new.isdecimal() and old.isdecimal() else 0
