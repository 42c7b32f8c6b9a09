"""The instructor's tool: from a pile of submissions to feedback. It needs the `feedback` extra."""

from metalearn.feedback.audits import audit_report, draw_audit
from metalearn.feedback.course import Course
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.labels import label, label_history, undo
from metalearn.feedback.predictions import load_model, predict_question
from metalearn.feedback.records import RubricOption
from metalearn.feedback.releases import release_question, withdraw_question
from metalearn.feedback.rubrics import edit_rubric, question_ids, read_rubric
from metalearn.feedback.steps import export, grade, import_work, predict, train
from metalearn.feedback.trials import start_trial, trial_report

__all__ = [
    "Course",
    "Gradebook",
    "RubricOption",
    "audit_report",
    "draw_audit",
    "edit_rubric",
    "export",
    "grade",
    "import_work",
    "label",
    "label_history",
    "load_model",
    "predict",
    "predict_question",
    "question_ids",
    "read_gradebook",
    "read_rubric",
    "release_question",
    "start_trial",
    "train",
    "trial_report",
    "undo",
    "withdraw_question",
]
