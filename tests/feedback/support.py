"""Rubrics, and short ways to change and read the question `q`."""

import numpy as np

from metalearn import feedback as fb
from metalearn.feedback.records.gradebooks import Assessment
from metalearn.feedback.records.uploads import Upload
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.store.releases import student_feedback
from metalearn.feedback.workflow.intake.importing import add_uploads
from metalearn.feedback.workflow.live.standing import Standing
from metalearn.feedback.workflow.release import disputes
from metalearn.feedback.workflow.release.responses import record_form

OPTIONS = fb.RubricOption("a", "Off by one", points=-2), fb.RubricOption("b", "No base case")
SCORED_OPTIONS = (
    fb.RubricOption("a", "Off by one", "Loops", "Count again.", -2),
    fb.RubricOption("b", "No base case", points=-1),
)


def add(course, *work, options=OPTIONS):
    return add_uploads(course, [Upload("q", work, options, language="python")], "sheet")[0]


def marks(course):
    return fb.read_gradebook(course, "q").marks.tolist()


def say_yes(course):
    """Stores an assessment that decides yes everywhere."""
    book = fb.read_gradebook(course, "q")
    answers, rows = np.unique(book.answers, return_index=True)
    ones = np.ones((len(rows), 2), np.int8)
    said = Assessment(ones * 0.95, ones, ones * 0, np.arange(len(rows))[::-1])
    store_assessment(course, book.rubric, answers, book.marks[rows], said)


def refit(course, chances=None, **decisions):
    """Stores an assessment of a question without duplicates. An option that is not named is no.

    Each of the `decisions` has a letter for each submission: "y", "n", or "?" for deferred.
    """
    book, chances = fb.read_gradebook(course, "q"), chances or {"y": 0.9, "n": 0.1, "?": 0.5}
    columns = [decisions.get(o.option_id, "n" * len(book.keys)) for o in book.rubric.options]
    letters = np.array([list(column) for column in columns]).T
    decision = np.select([letters == "y", letters == "n"], [fb.YES, fb.NO], fb.DEFERRED)
    probability = np.vectorize(chances.get, [float])(letters)
    said = Assessment(probability, decision, decision == fb.DEFERRED, np.arange(len(letters)))
    store_assessment(course, book.rubric, book.answers, book.marks, said)


def token(course, student):
    return course.rows("SELECT token FROM students WHERE student_id = ?", str(student))[0][0]


def seen(course, student):
    return student_feedback(course, token(course, student))[1]


def responses_to(work):
    """By option id: whether the student agrees, their comment, whether it is closed, the reply."""
    found = {}
    for thread in (each for each in work.threads if each.answer == work.answer):
        comment = [each.text for each in thread.messages if each.from_student][-1]
        closed = (last := thread.messages[-1]).kind in ("reply", "close")
        found[thread.option_id] = thread.agrees, comment, closed, last.text * closed
    return found


def queues(course):
    question = Standing(course, fb.read_gradebook(course, "q"))
    return question.queues | {"deferred": question.deferred}


def open_disputes(course, question_id):
    """The queue, as each submission's id and the last words of each of its waiting threads."""
    book = fb.read_gradebook(course, question_id)
    ids = (book.submission_ids[row] for row in Standing(course, book).queues["disputes"])
    threads = (thread for key in ids for thread in disputes.threads(course, question_id, key))
    return [(each.submission_id, each.messages[-1].text) for each in threads if each.waiting]


def on_page(course, submission_id, fields):
    """The form's fields under the names that they have on the submission's latest page."""
    query = "SELECT max(release) FROM releases JOIN submissions USING (submission)"
    number = course.value(f"{query} WHERE submission_id = ?", submission_id)
    return {f"{name}@{number}": value for name, value in fields.items()}


def respond(course, student, submission_id, option_id, agrees, comment=""):
    fields = {f"agrees:{option_id}": "yes" if agrees else "no", f"comment:{option_id}": comment}
    record_form(course, token(course, student), on_page(course, submission_id, fields))
