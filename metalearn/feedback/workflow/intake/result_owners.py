"""Whose results a file or a row holds."""

import collections
from collections.abc import Sequence

from metalearn.feedback.importers.files.folders import gradescope_id
from metalearn.feedback.importers.results import has_affix, id_forms
from metalearn.feedback.importers.results.values import CRASH
from metalearn.feedback.records.matching import GUESSED, SITES, Identity, Matcher
from metalearn.feedback.records.uploads import Results
from metalearn.feedback.store import students
from metalearn.feedback.store.intake import Slot
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.intake.owners import slots_by_id


class ResultOwners:
    """Finds submissions by their ids, by an LMS's, and by their students' ids and emails."""

    def __init__(self, course: Course, slots: Sequence[Slot]) -> None:
        self.by_id, self.by_student = slots_by_id(slots), collections.defaultdict(list)
        for slot in slots:
            self.by_student[slot.student_id].append(slot)
        self.by_number = {s.lms_ids.get(lms): s for s in slots for lms in (*SITES, "moodle")}
        people = students.read_identities(course)
        self.matcher = Matcher(each for each in people if each.student_id in self.by_student)
        self.students_first = False

    def of(self, found: Sequence[Results]) -> list[list[Slot]]:
        """For each, the rows of its submission: a group has several."""
        # One student's id may also be that of another's work, so the others settle it.
        names = {name for each in found for name in (*each.ids[:1], *each.path)}
        keys = {key for name in names for key in id_forms(name)}
        lead = len(keys & self.by_student.keys()) - len(keys & self.by_id.keys())
        self.students_first = lead > 0 or (lead == 0 and any(each.of_student for each in found))
        along = [[self._named(part) for part in each.path] for each in found]
        level = _students_level(found, along)
        return [
            self._stated(each.ids) if each.ids else (parts[level] if level < len(parts) else [])
            for each, parts in zip(found, along, strict=True)
        ]

    def _stated(self, ids: Sequence[str]) -> list[Slot]:
        slots = next(filter(None, map(self._named, ids)), [])
        if attempt := gradescope_id(ids[0]):
            return _of_attempt(slots, attempt)
        by_email = (self._named(each) for each in ids if "@" in each)
        return slots if all(own in ([], slots) for own in by_email) else []

    def _named(self, name: str) -> list[Slot]:
        attempt = gradescope_id(name)
        for key in filter(None, dict.fromkeys((*id_forms(name), attempt))):
            own = self.by_student.get(key) if self.students_first and not attempt else None
            if key in self.by_id and not own:
                return _of_attempt(self.by_id[key], attempt)
            if own := own or self._of_student(key):
                first, *others = own
                return [] if others else self.by_id[first.team or first.submission_id]
        return []

    def _of_student(self, key: str) -> list[Slot]:
        (match,) = self.matcher.match([Identity(key, source=GUESSED)])
        found = [slot for each in match.found for slot in self.by_student[each.student_id]]
        numbered = [self.by_number[key]] if key in self.by_number else []
        return found or self.by_student.get(key) or numbered


def _students_level(found: Sequence[Results], along: Sequence[list[list[Slot]]]) -> int:
    """The depth of the folders or files that are named after students.

    `along` has the submissions that each part of each path names. A part such as "1" may be a
    student's, an exercise's or a test's. The students' level names the most, and their files have
    tests in common, as one student's several files do not.
    """
    tests: dict[int, dict[int, set[str]]] = collections.defaultdict(dict)
    literal = set()
    for each, parts in zip(found, along, strict=True):
        for level, slots in enumerate(parts):
            if slots:
                tests[level].setdefault(slots[0].key, set()).update(t.name for t in each.tests)
                literal |= set() if has_affix(each.path[level]) else {level}

    def merit(level: int) -> tuple[bool, int, bool, int]:
        counts = collections.Counter(name for own in tests[level].values() for name in own)
        shared = CRASH in counts or max(counts.values()) > 1
        likely = shared if len(tests[level]) > 1 else level in literal
        return likely, len(tests[level]), level > 0, -level

    return max(tests, key=merit, default=0)


def _of_attempt(slots: list[Slot], attempt: str) -> list[Slot]:
    """Gradescope's results are for one submission, and not for another of the same student."""
    if not attempt:
        return slots
    own = (slot for slot in slots if slot.lms_ids.get("gradescope", attempt) == attempt)
    return [slot for slot in own if slot.lms_ids.get("superseded") != attempt]
