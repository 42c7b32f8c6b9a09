"""Putting uploads into a course, all or nothing."""

import collections
import hashlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.feedback import labels
from metalearn.feedback.course import Course, new_token
from metalearn.feedback.records import Upload, Work
from metalearn.feedback.rubrics import edit_rubric, read_rubric, stored_options, touch
from metalearn.feedback.submissions import noted_submissions
from metalearn.prototransformer import syntax

MAX_READ_BYTES = 32_000
"""A longer answer is kept and shown, and left to a person. No byte makes more than one token."""
TOO_LONG, NO_TEXT = "too long", "no text"

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Imported(NamedTuple):
    """What an import did to one question.

    Attributes:
        new, changed, unchanged: Counts of the file's submissions. A changed one has another text.
        labels: The number of marks that were new or different.
        noted: For each note, such as "empty", the ids of the question's submissions that have it.
        notes: The importer's sentences on what it took.
    """

    question_id: str
    new: int
    changed: int
    unchanged: int
    labels: int
    noted: dict[str, list[str]]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        head = (
            f"{self.question_id}: {self.new:,} new, {self.changed:,} changed and "
            f"{self.unchanged:,} unchanged submissions, and {self.labels:,} new labels."
        )
        noted = (
            f"{note}: {len(ids):,} ({', '.join(ids[:5])}{', ...' * (len(ids) > 5)})"
            for note, ids in self.noted.items()
        )
        return "\n  ".join([head, *self.notes, *noted])


def add_uploads(course: Course, uploads: Sequence[Upload], source: str) -> list[Imported]:
    """Adds what is new. `source` names the giver of the marks.

    A repeated import changes nothing, and undoes no later edit or label. A submission whose text
    has changed loses its labels, which stay in its history.
    """
    with course.writing():
        return [_add(course, upload, source) for upload in uploads]


def _add(course: Course, upload: Upload, source: str) -> Imported:
    question_id = upload.question_id
    course.rows("INSERT OR IGNORE INTO questions (question_id) VALUES (?)", question_id)
    upload = _with_known_ids(course, upload)
    language = _add_rubric(course, upload)
    counts: collections.Counter[str] = collections.Counter()
    entries = []
    for work in upload.work:
        state, key, answer = _add_work(course, question_id, language, work)
        counts[state] += 1
        before = course.rows(
            """SELECT option_id, mark FROM labels JOIN actions USING (action)
            WHERE submission = ? AND +answer = ? AND imported ORDER BY label""",
            *(key, answer),
        )
        fresh = work.marks.items() - dict(before).items()
        entries += [(key, answer, option_id, int(mark)) for option_id, mark in sorted(fresh)]
    labels.record(course, question_id, source, entries, imported=True)
    if counts["new"] or counts["changed"]:
        touch(course, question_id)
    return Imported(
        *(question_id, counts["new"], counts["changed"], counts["unchanged"], len(entries)),
        *(noted_submissions(course, question_id), upload.notes),
    )


def _with_known_ids(course: Course, upload: Upload) -> Upload:
    """An option with a new id is the rubric's only other one of that name, in any case."""
    present = stored_options(course, upload.question_id)
    known = {
        o.option_id for o in (*present, *stored_options(course, upload.question_id, removed=True))
    }
    own = {option.option_id for option in upload.options}
    named, ids = collections.defaultdict(list), {}
    for option in present:
        if option.option_id not in own:
            named[option.name.casefold()].append(option)
    for option in upload.options:
        same = [o for o in named[option.name.casefold()] if option.item in ("", o.item)]
        if option.option_id not in known and len(same) == 1:
            ids[option.option_id] = same[0].option_id
            named[option.name.casefold()].remove(same[0])
    if not ids:
        return upload
    return upload._replace(
        options=tuple(option for option in upload.options if option.option_id not in ids),
        work=tuple(
            work._replace(marks={ids.get(key, key): mark for key, mark in work.marks.items()})
            for work in upload.work
        ),
    )


def _add_rubric(course: Course, upload: Upload) -> str:
    """Fills in what the question lacks, and returns its language."""
    old = read_rubric(course, upload.question_id)
    removed = stored_options(course, upload.question_id, removed=True)
    known = {option.option_id for option in (*old.options, *removed)}
    return edit_rubric(
        course,
        upload.question_id,
        options=[*old.options, *(o for o in upload.options if o.option_id not in known)],
        prompt=old.prompt or _storable(upload.prompt),
        language=old.language or upload.language,
        base_points=None if known else upload.base_points,
    ).language


def _add_work(course: Course, question_id: str, language: str, work: Work) -> tuple[str, int, int]:
    """Whether it is "new", "changed" or "unchanged", and the numbers of it and of its text."""
    found = course.rows(
        """SELECT submission, student_id, answer, digest IS NULL
        FROM submissions s JOIN answers USING (answer)
        WHERE s.question_id = ? AND submission_id = ?""",
        *(question_id, work.submission_id),
    )
    key, student_id, before, lacked_text = found[0] if found else (None, "", None, False)
    student_id = work.student_id or student_id or work.submission_id
    course.rows(
        """INSERT INTO students VALUES (?, ?, ?, ?, ?) ON CONFLICT (student_id) DO UPDATE SET
            name = coalesce(nullif(excluded.name, ''), name),
            email = coalesce(nullif(excluded.email, ''), email),
            groups = json_patch(groups, excluded.groups)""",
        *(student_id, new_token(), _storable(work.name), _storable(work.email)),
        json.dumps(dict(work.groups)),
    )
    if work.text is None and before is not None:
        course.rows("UPDATE submissions SET student_id = ? WHERE submission = ?", student_id, key)
        return "unchanged", key, before

    answer = _answer(course, question_id, language, work.text)
    course.rows(
        """INSERT INTO submissions VALUES (NULL, ?, ?, ?, ?, ?)
        ON CONFLICT (question_id, submission_id) DO UPDATE SET
            student_id = excluded.student_id, answer = excluded.answer, notes = excluded.notes""",
        *(question_id, work.submission_id, student_id, answer, json.dumps(work.notes)),
    )
    key = key or _inserted(course)
    if lacked_text:
        course.rows("UPDATE labels SET answer = ? WHERE answer = ?", answer, before)
    return "new" if before is None else "unchanged" if before == answer else "changed", key, answer


def _answer(course: Course, question_id: str, language: str, text: str | None) -> int:
    digest, note = None, NO_TEXT
    if text is not None:
        text = _storable(re.sub("\r\n?", "\n", text))
        digest = hashlib.sha256(text.encode()).digest()
        query = "SELECT answer FROM answers WHERE question_id = ? AND digest = ?"
        if found := course.rows(query, question_id, digest):
            return found[0][0]
        note = _note(text, language)
    course.rows("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?)", question_id, digest, note, text)
    return _inserted(course)


def _inserted(course: Course) -> int:
    """The number of the latest new row. `RETURNING` needs a newer SQLite than RHEL 9 has."""
    return course.rows("SELECT last_insert_rowid()")[0][0]


def _note(text: str, language: str) -> str:
    if len(text.encode()) > MAX_READ_BYTES:
        return TOO_LONG
    if not text.strip():
        return "empty"
    parsed = (
        language not in syntax.LANGUAGES or not syntax.parse(text, language).root_node.has_error
    )
    return "" if parsed else "does not parse"


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)
