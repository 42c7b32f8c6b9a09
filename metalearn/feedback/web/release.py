"""The release page: releasing, withdrawing, downloads, and responses that come back as files."""

import io
import zipfile
from collections.abc import Iterable
from concurrent import futures
from typing import Any

import flask
from flask import request
from flask.typing import ResponseReturnValue

from metalearn.feedback import exports
from metalearn.feedback.queues import read_queues
from metalearn.feedback.releases import changed_since_release, released_at, withdraw_question
from metalearn.feedback.students import released_students, student_feedback
from metalearn.feedback.trials import trial_arms
from metalearn.feedback.web.context import argument, asked_book, go, page, site
from metalearn.feedback.web.home import progress
from metalearn.feedback.web.offline import record_file, student_files
from metalearn.feedback.web.rendering import standalone

routes = flask.Blueprint("release", __name__)


@routes.get("/release")
def summary(**outcome: Any) -> str:
    book, course = asked_book(), site().course
    question_id = book.rubric.question_id
    job = site().worker.releases.get(question_id)
    # In this order, a release that ends meanwhile is seen either as running or as done.
    running, released = bool(job and not job.done()), released_at(course, question_id)
    return page(
        "release.html",
        book,
        done=progress(book),
        left={name: len(rows) for name, rows in read_queues(course, book).items()},
        blind=bool(trial_arms(course, book)),
        released=released,
        changed=changed_since_release(course, book.rubric),
        any_released=bool(course.rows("SELECT 1 FROM releases LIMIT 1")),
        running=running,
        failure=job and not running and job.exception(),
        base_url=site().base_url,
        **outcome,
    )


@routes.post("/release")
def release() -> ResponseReturnValue:
    question_id = asked_book().rubric.question_id
    futures.wait([site().worker.release(question_id)], 1)
    return go("release", q=question_id)


@routes.post("/withdraw")
def withdraw() -> ResponseReturnValue:
    question_id = asked_book().rubric.question_id
    if (job := site().worker.releases.get(question_id)) and not job.done():
        flask.abort(409, "A release is under way. Withdraw it when it has finished.")
    withdraw_question(site().course, question_id)
    return go("release", "The feedback is hidden again. Responses are kept.", q=question_id)


@routes.post("/responses")
def upload_responses() -> ResponseReturnValue:
    asked_book()
    if not (files := [file for file in request.files.getlist("files") if file.filename]):
        raise ValueError("Choose the files that your students sent")
    count, refused = 0, []
    for file in files:
        try:
            count += record_file(site().course, file.stream)
        except (ValueError, LookupError) as error:
            refused.append(f"{file.filename}: {error}")
    text = summary(taken=len(files) - len(refused), count=count, refused=refused)
    return text, 400 if refused else 200


@routes.get("/preview")
def preview() -> str:
    """A student's page, with its form turned off."""
    course, asked = site().course, (argument("q"), argument("s"))
    query = """SELECT token FROM submissions JOIN students USING (student_id)
        JOIN releases USING (submission) WHERE question_id = ? AND submission_id = ?"""
    if not (found := course.rows(query, *asked)):
        raise LookupError("This submission is not released")
    student, works = student_feedback(course, found[0][0])
    shown = [work for work in works if (work.question_id, work.submission_id) == asked]
    return standalone("student.html", student=student, works=shown, shown=shown, preview=True)


@routes.get("/download")
def download() -> flask.Response:
    course, base_url, name = site().course, site().base_url, argument("file")
    here = request.base_url.rpartition("/")[0]
    makers = {
        "decisions.csv": lambda: exports.decisions_csv(course),
        "gradescope.zip": lambda: _zipped(exports.gradescope_files(course)),
        "links.csv": lambda: exports.links_csv(course, base_url or here),
        "pages.zip": lambda: _zipped(student_files(course, base_url)),
    }
    if name not in makers:
        raise LookupError(f"There is no file {name!r} to download")
    with course.reading():
        if name in ("links.csv", "pages.zip") and not released_students(course):
            raise ValueError("No feedback is released yet")
        content = makers[name]()
    return flask.Response(
        content,
        mimetype="text/csv" if name.endswith(".csv") else "application/zip",
        headers={"Content-Disposition": f"attachment; filename={name}"},
    )


def _zipped(files: Iterable[tuple[str, bytes]]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return buffer.getvalue()
