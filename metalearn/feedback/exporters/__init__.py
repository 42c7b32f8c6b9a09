"""The files that leave a course. A format is a function here, and a line of `FORMATS`."""

from metalearn.feedback.exporters import decisions, gradebook, gradescope, links, pages
from metalearn.feedback.exporters.contents import Format
from metalearn.feedback.exporters.lms import blackboard, brightspace, canvas, moodle

FORMATS = {
    "csv": Format(decisions.decisions_csv, "decisions.csv"),
    "gradebook": Format(gradebook.gradebook_csv, "gradebook.csv"),
    "canvas": Format(canvas.gradebook, "canvas.csv", template="needed"),
    "moodle": Format(moodle.worksheet, "moodle.csv", template="needed"),
    "brightspace": Format(brightspace.grades, "brightspace.csv", template="needed"),
    "blackboard": Format(blackboard.grades, "blackboard.csv", template="needed"),
    "canvas-feedback": Format(canvas.feedback_zip, "canvas-feedback.zip", needs_release=True),
    "moodle-feedback": Format(
        moodle.feedback_zip, "moodle-feedback.zip", needs_release=True, template="optional"
    ),
    "autograder": Format(gradescope.autograder, "autograder.zip"),
    "gradescope": Format(gradescope.results_files, "gradescope.zip", gradescope.FOLDER),
    "links": Format(links.links_csv, "links.csv", needs_release=True),
    "pages": Format(pages.student_pages, "pages.zip", pages.FOLDER, needs_release=True),
}
