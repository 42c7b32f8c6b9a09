"""The instructor's tool: from a pile of submissions to feedback. It needs the `feedback` extra.

`__all__` is the public interface, which docs/instructors/courses.md describes.
"""

from typing import TYPE_CHECKING

from metalearn._lazy import on_first_use

if TYPE_CHECKING:
    from metalearn.feedback.deciding.assessment import assess
    from metalearn.feedback.deciding.predictors import Predictor
    from metalearn.feedback.deciding.shares import Share
    from metalearn.feedback.records.gradebooks import (
        DEFERRED,
        NO,
        UNCHECKED,
        YES,
        Assessment,
        Gradebook,
        Reason,
    )
    from metalearn.feedback.records.rubrics import Rubric, RubricOption
    from metalearn.feedback.store.adjustments import Adjustment
    from metalearn.feedback.store.course import Course
    from metalearn.feedback.store.gradebook import read_gradebook
    from metalearn.feedback.store.labels import Label, label_history, undo
    from metalearn.feedback.store.rubrics import question_ids, read_rubric
    from metalearn.feedback.web.server import serve
    from metalearn.feedback.workflow.access import revoke
    from metalearn.feedback.workflow.adjusting import adjust
    from metalearn.feedback.workflow.checks.audits import (
        Audited,
        AuditErrors,
        AuditReport,
        audit_errors,
        audit_report,
        cancel_audit,
        draw_audit,
    )
    from metalearn.feedback.workflow.checks.trials import (
        TrialReport,
        Verdict,
        end_trial,
        resume_trial,
        start_trial,
        trial_report,
    )
    from metalearn.feedback.workflow.exporting import Exported, export
    from metalearn.feedback.workflow.importing import Imported, import_work
    from metalearn.feedback.workflow.intake.results import ImportedResults, import_results
    from metalearn.feedback.workflow.intake.rosters import import_roster, merge_students
    from metalearn.feedback.workflow.intake.undoing import undo_import
    from metalearn.feedback.workflow.labelling import label
    from metalearn.feedback.workflow.models import load_model, model_predictor, open_model
    from metalearn.feedback.workflow.predicting import grade, predict
    from metalearn.feedback.workflow.questions import (
        delete_question,
        merge_questions,
        rename_question,
    )
    from metalearn.feedback.workflow.release.changes import Change, accept_changes, pending_changes
    from metalearn.feedback.workflow.release.releasing import Released, release, withdraw
    from metalearn.feedback.workflow.rubrics import edit_rubric
    from metalearn.feedback.workflow.training import train
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "DEFERRED",
    "NO",
    "UNCHECKED",
    "YES",
    "Adjustment",
    "Assessment",
    "AuditErrors",
    "AuditReport",
    "Audited",
    "Change",
    "Course",
    "Exported",
    "Gradebook",
    "Imported",
    "ImportedResults",
    "Label",
    "Predictor",
    "Reason",
    "Released",
    "Rubric",
    "RubricOption",
    "Share",
    "TrialReport",
    "Verdict",
    "accept_changes",
    "adjust",
    "assess",
    "audit_errors",
    "audit_report",
    "cancel_audit",
    "delete_question",
    "draw_audit",
    "edit_rubric",
    "end_trial",
    "export",
    "grade",
    "import_results",
    "import_roster",
    "import_work",
    "label",
    "label_history",
    "load_model",
    "merge_questions",
    "merge_students",
    "model_predictor",
    "open_model",
    "pending_changes",
    "predict",
    "question_ids",
    "read_gradebook",
    "read_rubric",
    "release",
    "rename_question",
    "resume_trial",
    "revoke",
    "serve",
    "start_trial",
    "train",
    "trial_report",
    "undo",
    "undo_import",
    "withdraw",
]
