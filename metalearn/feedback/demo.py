"""A generated course to try the tool on."""

from metalearn import data
from metalearn.feedback.course import Course
from metalearn.feedback.intake import add_uploads
from metalearn.feedback.records import RubricOption, Upload, Work

_STUDENTS, _GRADED = 240, (100, 40, 0)


def fill_demo(course: Course) -> None:
    """Adds three questions: one well under way, one begun, and one that nobody has graded."""
    generated = data.generate_course(students=_STUDENTS).questions.values()
    uploads = []
    for question, graded in zip(generated, _GRADED, strict=False):
        options = [RubricOption(o.option_id, o.name, o.item, points=-2) for o in question.options]
        work = (
            Work(
                each.student_id,
                each.text,
                marks={o.option_id: o.option_id in each.labels for o in options if row < graded},
                groups={"section": "ABC"[row % 3]},
            )
            for row, each in enumerate(question.submissions)
        )
        details = question.prompt, question.language, 2.0 * len(options)
        uploads.append(Upload(question.question_id, tuple(work), tuple(options), *details))
    add_uploads(course, uploads, "the course's generator")
