"""The folder of docs/researchers/rubric-data.md, with grading still to be done."""

from pathlib import Path

from metalearn.data.rubrics import Question
from metalearn.data.rubrics.files import known_question, new_id, read_questions
from metalearn.data.rubrics.json_lines import Record, read_records
from metalearn.feedback.importers.notes import note
from metalearn.feedback.records.rubrics import RubricOption
from metalearn.feedback.records.uploads import Upload, Work


def read_graded_work(folder: Path) -> list[Upload]:
    """Every question that has submissions. One without `labels` is not graded."""
    questions = read_questions(folder)
    work: dict[str, list[Work]] = {key: [] for key in questions}
    lines: dict[str, dict[str, int]] = {key: {} for key in questions}
    for record in read_records(folder / "submissions.jsonl"):
        key = known_question(record, "question_id", questions)
        work[key].append(
            Work(
                new_id(record, "submission_id", lines[key]),
                record.text("text").encode(errors="replace").decode(),
                "" if record.fields.get("student_id") is None else record.id("student_id"),
                marks=_marks(record, questions[key]),
            )
        )
    notes = note("Left out for having no submissions", (key for key in work if not work[key]))
    return [
        Upload(
            key,
            tuple(work[key]),
            tuple(RubricOption(o.option_id, o.name, o.item) for o in question.options),
            question.prompt,
            question.language,
            notes=notes,
        )
        for key, question in questions.items()
        if work[key]
    ]


def _marks(record: Record, question: Question) -> dict[str, bool]:
    if record.fields.get("labels") is None:
        return {}
    labels = set(record.ids("labels"))
    marks = {option.option_id: option.option_id in labels for option in question.options}
    if unknown := labels - marks.keys():
        raise record.error(f"the rubric of {question.question_id!r} has no option {min(unknown)!r}")
    return marks
