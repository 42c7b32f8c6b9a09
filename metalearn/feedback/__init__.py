"""The instructor's tool: from a pile of submissions to feedback. It needs the `feedback` extra.

`__all__` is the public interface, which docs/courses.md describes. The modules are internal.
"""

from metalearn.feedback.audits import Audited, AuditReport, audit_report, draw_audit
from metalearn.feedback.course import Course
from metalearn.feedback.gradebook import Gradebook, read_gradebook
from metalearn.feedback.intake import Imported
from metalearn.feedback.labels import Label, label, label_history, undo
from metalearn.feedback.predictions import load_model
from metalearn.feedback.records import Reason, RubricOption
from metalearn.feedback.releases import Released
from metalearn.feedback.rubrics import Rubric, edit_rubric, question_ids, read_rubric
from metalearn.feedback.shares import Share
from metalearn.feedback.steps import export, grade, import_work, predict, release, train, withdraw
from metalearn.feedback.trials import TrialReport, Verdict, end_trial, start_trial, trial_report
from metalearn.feedback.web.server import serve

__all__ = [
    "AuditReport",
    "Audited",
    "Course",
    "Gradebook",
    "Imported",
    "Label",
    "Reason",
    "Released",
    "Rubric",
    "RubricOption",
    "Share",
    "TrialReport",
    "Verdict",
    "audit_report",
    "draw_audit",
    "edit_rubric",
    "end_trial",
    "export",
    "grade",
    "import_work",
    "label",
    "label_history",
    "load_model",
    "predict",
    "question_ids",
    "read_gradebook",
    "read_rubric",
    "release",
    "serve",
    "start_trial",
    "train",
    "trial_report",
    "undo",
    "withdraw",
]
