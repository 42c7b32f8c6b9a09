"""What holds for every table, found from the schema, so that a new table needs no code here."""

import collections
from typing import NamedTuple

from metalearn.feedback.store.course import Course

_NUMBERS = {"submissions": "submission", "answers": "answer", "questions": "revision"}
"""Predictions, caches and open pages refer to these, so none is used again after a deletion."""

_WORK = {
    "labels given here": """labels JOIN actions USING (action)
        JOIN options USING (question_id, option_id) WHERE NOT imported AND undone IS NULL""",
    "adjustments and comments": "adjustments",
    "released pages": "releases WHERE shown",
    "messages to and from students": "messages",
    "options": "options",
}


class Column(NamedTuple):
    name: str
    type: str
    in_key: bool


def schema(course: Course) -> dict[str, list[Column]]:
    query = """SELECT t.name, c.name, c.type, c.pk > 0
        FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.name, c.cid"""
    tables = collections.defaultdict(list)
    for table, *column in course.rows(query):
        tables[table].append(Column(*column))
    return tables


def next_number(course: Course, table: str) -> int:
    """One above any that `table` has had. For questions, it is a revision."""
    highest = course.value(f"SELECT max({_NUMBERS[table]}) FROM {table}")
    return max(highest or 0, int(course.setting(f"highest in {table}") or 0)) + 1


def begin_removal(course: Course) -> None:
    """Lets rows go before those that refer to them, until the transaction ends."""
    course.rows("PRAGMA defer_foreign_keys = ON")
    for table in _NUMBERS:
        course.set_setting(f"highest in {table}", str(next_number(course, table) - 1))


def sweep(course: Course) -> None:
    """Deletes whatever refers to a deleted row, and whatever refers to that."""
    while dangling := course.rows('SELECT DISTINCT "table", rowid FROM pragma_foreign_key_check'):
        for table in {table for table, _ in dangling}:
            rows = ((row,) for name, row in dangling if name == table)
            course.write_each(f"DELETE FROM {table} WHERE rowid = ?", rows)
    course.write("""DELETE FROM labels WHERE label IN (
        SELECT label FROM labels JOIN actions USING (action)
            LEFT JOIN options USING (question_id, option_id) WHERE options.name IS NULL)""")
    course.write("DELETE FROM actions WHERE action NOT IN (SELECT action FROM labels)")


def count_work(course: Course) -> collections.Counter[str]:
    """How much there is of each thing that people have made in the course."""
    counts = {what: course.value(f"SELECT count(*) FROM {rows}") for what, rows in _WORK.items()}
    return collections.Counter(counts)
