"""Students' pages, under the names by which an LMS hands them back."""

from collections.abc import Callable, Sequence

from metalearn.errors import InputError
from metalearn.feedback.exporters.contents import Contents, Grade, Made, Question, naming
from metalearn.feedback.exporters.files import Files
from metalearn.feedback.exporters.pages import student_page
from metalearn.feedback.pages.rendering import counted, standalone
from metalearn.feedback.records.uploads import Student


def feedback_files(
    contents: Contents,
    questions: Sequence[Question],
    file_name: Callable[[Student, Grade], str],
    lacking: str,
    private: Callable[[Grade], bool],
) -> Made:
    """A page for each name that `file_name` gives, with the released work that has that name.

    `lacking` is the warning on the students for whom it gives "". A page takes responses, and so
    holds its student's secret, only if the LMS keeps it `private` and no teammate has its name.
    """
    works: dict[str, dict[str, list[str]]] = {}  # By file and student, the questions.
    shared, warnings = set(), []
    for question in questions:
        nameless = []
        for student_id, grade in question.by_student.items():
            if not grade.released:
                continue
            if name := file_name(contents.people[student_id], grade):
                works.setdefault(name, {}).setdefault(student_id, []).append(question.id)
                if len(works[name]) > 1 or not private(grade):
                    shared.add(name)
            else:
                nameless.append(contents.people[student_id])
        warnings += naming(f"{question.id}: {lacking}", nameless, in_full=False)
    if not works:
        raise InputError("\n".join(["There is no page to write.", *warnings]))
    return Made(_pages(contents, works, shared), f"{counted(len(works), 'page')}.", warnings)


def _pages(contents: Contents, works: dict[str, dict[str, list[str]]], shared: set[str]) -> Files:
    for name, owners in works.items():
        student_id, question_ids = next(iter(owners.items()))
        student = contents.people[student_id]
        own = [work for work in contents.feedback_of(student) if work.question_id in question_ids]
        if name not in shared:
            yield name, student_page(contents, student, own)
        else:  # A page to read only, which gives no access to the student's other feedback.
            public = student._replace(token="")
            yield (
                name,
                standalone("student.html", student=public, works=own, read_only=True).encode(),
            )
