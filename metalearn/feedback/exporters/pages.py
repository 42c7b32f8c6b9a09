"""A page for each student that needs no server. It saves their responses as a file."""

from metalearn.feedback.exporters.contents import Contents, Folder, Made
from metalearn.feedback.exporters.files import file_names
from metalearn.feedback.pages.rendering import SCRIPT, counted, standalone
from metalearn.feedback.records.feedback import Feedback
from metalearn.feedback.records.uploads import Student

FOLDER = Folder("*.html", b"<title>Your feedback</title>")


def student_pages(contents: Contents) -> Made:
    """For each student, STUDENT.html."""
    names, students = file_names(contents.people), contents.released_students
    files = (
        (f"{names[each.student_id]}.html", student_page(contents, each, contents.feedback_of(each)))
        for each in students
    )
    return Made(files, f"{counted(len(students), 'page')}.")


def student_page(contents: Contents, student: Student, works: list[Feedback]) -> bytes:
    return standalone(
        "student.html",
        student=student,
        works=works,
        script=SCRIPT,
        live=contents.base_url and contents.link(student),
    ).encode()
