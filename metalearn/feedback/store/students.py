"""A course's students, each with the ids that other systems have for them."""

import json
from collections.abc import Collection, Iterable, Mapping

from metalearn.feedback.records.matching import Identity
from metalearn.feedback.records.uploads import IdSource, Known, Student
from metalearn.feedback.store.course import Course, new_token


def read_students(course: Course) -> list[Student]:
    """Everyone who has handed something in or is on the roster."""
    return linked_students(
        course, "on_roster OR student_id IN (SELECT student_id FROM submissions)"
    )


def linked_students(course: Course, condition: str = "1", *values: str) -> list[Student]:
    """Those who meet the SQL `condition`, with their tokens, in the order of their import."""
    with course.reading():
        aliases: dict[str, dict[str, tuple[str, ...]]] = {}
        query = f"""SELECT student_id, system, alias FROM students JOIN aliases a USING (student_id)
            WHERE system != 'token' AND ({condition}) ORDER BY a.rowid"""
        for student_id, system, alias in zip(*course.columns(3, query, *values), strict=True):
            own = aliases.setdefault(student_id, {})
            own[system] = (*own.get(system, ()), alias)
        query = f"""SELECT student_id, name, email, token, groups, on_roster FROM students
            WHERE {condition} ORDER BY rowid"""
        rows = zip(*course.columns(6, query, *values), strict=True)
    return [
        Student(key, name, email, token, aliases.get(key, {}), json.loads(groups), bool(on))
        for key, name, email, token, groups, on in rows
    ]


def current_token(course: Course, token: str) -> str:
    """`token`, or if its student has been merged with another record, the token of that."""
    query = """SELECT token FROM aliases JOIN students USING (student_id)
        WHERE system = 'token' AND alias = ?"""
    return course.value(query, token) or token


def read_identities(course: Course) -> list[Identity]:
    """Every student that the course has a record of."""
    query = """SELECT student_id, name, email, groups, id_source, on_roster FROM students
        ORDER BY rowid"""
    found = {
        key: Identity(key, name, email, json.loads(groups), IdSource(source), bool(on_roster))
        for key, name, email, groups, source, on_roster in course.rows(query)
    }
    query = "SELECT student_id, system, alias FROM aliases WHERE system != 'token'"
    for key, system, alias in course.rows(query):
        found[key].aliases.add((system, alias))
    return list(found.values())


def write_identities(
    course: Course, changed: Collection[Identity], stored: Mapping[Identity, str]
) -> None:
    """Adds or updates the `changed`. An alias that is another student's stays so.

    `stored` has the id that each record has in the database. The work of one that has been merged
    goes to its successor, whom the link of either then opens.
    """
    course.rows("PRAGMA defer_foreign_keys = ON")
    # Two students may swap their ids, so each that moves first gets one that nobody has.
    moved = {
        each: (stored[each], new_token())
        for each in changed
        if each in stored and (each.successor or each.student_id != stored[each])
    }
    _change_ids(course, moved.values())
    _change_ids(course, ((at, i.student_id) for i, (_, at) in moved.items() if not i.successor))
    identities = [each for each in changed if not each.successor]
    statement = """INSERT INTO students
            (student_id, token, name, email, groups, id_source, on_roster)
        VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (student_id) DO UPDATE SET
            name = excluded.name, email = excluded.email, groups = excluded.groups,
            id_source = excluded.id_source, on_roster = excluded.on_roster"""
    rows = (
        (i.student_id, new_token(), i.name, i.email, groups, int(i.source), i.on_roster)
        for i in identities
        for groups in [json.dumps(i.groups) if i.groups else "{}"]
    )
    course.write_each(statement, rows)
    aliases = ((*alias, i.student_id) for i in identities for alias in sorted(i.aliases))
    course.write_each("INSERT OR IGNORE INTO aliases VALUES (?, ?, ?)", aliases)
    gone = [(at, i.present.student_id) for i, (_, at) in moved.items() if i.successor]
    statement = "INSERT INTO aliases SELECT 'token', token, ?2 FROM students WHERE student_id = ?1"
    course.write_each(statement, gone)
    course.write_each("DELETE FROM students WHERE student_id = ?", (pair[:1] for pair in gone))
    _change_ids(course, gone)


def _change_ids(course: Course, pairs: Iterable[tuple[str, str]]) -> None:
    pairs = list(pairs)
    for table in ("students", "submissions", "aliases"):
        course.write_each(f"UPDATE {table} SET student_id = ?2 WHERE student_id = ?1", pairs)


def questions_by_student(course: Course) -> dict[str, set[str]]:
    """The questions that each student has a submission to, if they have any."""
    found: dict[str, set[str]] = {}
    columns = course.columns(2, "SELECT student_id, question_id FROM submissions")
    for student_id, question_id in zip(*columns, strict=True):
        found.setdefault(student_id, set()).add(question_id)
    return found


def submission_counts(course: Course) -> dict[str, int]:
    return dict(course.rows("SELECT student_id, count(*) FROM submissions GROUP BY student_id"))


def known_people(course: Course) -> Known:
    query = "SELECT student_id FROM students UNION SELECT submission_id FROM submissions"
    (ids,), (names,) = course.columns(1, query), course.columns(1, "SELECT name FROM students")
    (logins,) = course.columns(1, "SELECT alias FROM aliases WHERE system = 'login'")
    return Known(frozenset(ids), frozenset(names), frozenset(map(str.casefold, logins)))
