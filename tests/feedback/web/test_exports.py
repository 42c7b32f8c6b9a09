"""The release page's files."""

import base64
import io
import re
import zipfile

from metalearn.feedback import label

from ..exporters.checkers import Canvas, User
from .support import EVIL, IDS, LOOP, Q, released

USERS = [User(str(n), IDS[n], f"s{n}", EVIL, f"Student {n}") for n in range(2)]


def download_link(page):
    return re.search(r'download="[^"]+" href="([^"]+)"', page.text)[1].replace("&amp;", "&")


def make(grader, file, template=None, **fields):
    files = {"template": (io.BytesIO(template), "grades.csv")} if template else {}
    return grader.post("export", {"file": file, "questions": Q} | files | fields)


def test_a_template_comes_back_filled_in_with_its_warnings(grader, course):
    released(course)
    lms = Canvas(USERS, {"501": ("Exam", 5)})
    refused = make(grader, "canvas.csv", lms.download())
    assert (refused.status_code, "Name the column to fill" in refused.text) == (400, True)
    assert make(grader, "canvas.csv", lms.download(), questions=[]).status_code == 400

    page = make(grader, "canvas.csv", lms.download(), column="Exam")
    assert "matched no row, or several (10)" in page.text
    assert EVIL not in page.text
    lms.load(base64.b64decode(download_link(page).removeprefix("data:text/csv;base64,")))
    assert lms.grades == {("s0", "501"): "3", ("s1", "501"): "3"}


def test_a_file_that_needs_no_template_ignores_one_that_was_left_in_the_form(grader, course):
    released(course)
    page = make(grader, "autograder.zip", b"a,b", column="Exam")
    archive = zipfile.ZipFile(io.BytesIO(grader.client.get(f"/{download_link(page)}").data))
    assert archive.namelist() == ["setup.sh", "run_autograder", "students.json"]


def test_the_gradebook_is_offered_with_a_count_of_what_is_unfinished(grader, course):
    label(course, Q, IDS[0], {LOOP: True, "prints": False})
    address = re.search(r'href="([^"]+)">gradebook.csv', grader.get("release").text)[1]
    page = grader.client.get("/" + address.replace("&amp;", "&"))
    assert "unfinished, and so without a score (11)" in page.text
    lines = grader.client.get(f"/{download_link(page)}").data.decode("utf-8-sig").splitlines()
    assert (len(lines), lines[1][-4:], lines[2][-2:]) == (13, ",3,3", ",,")


def test_another_maximum_is_refused_until_the_form_says_to_rescale(grader, course):
    released(course)
    lms = Canvas(USERS, {"501": ("Exam", 100)})
    assert make(grader, "canvas.csv", lms.download(), column="Exam").status_code == 400
    page = make(grader, "canvas.csv", lms.download(), column="Exam", scale="rescale")
    lms.load(base64.b64decode(download_link(page).removeprefix("data:text/csv;base64,")))
    assert set(lms.grades.values()) == {"60"}
