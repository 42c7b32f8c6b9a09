from .deciding.assessment import assess as assess
from .deciding.predictors import Predictor as Predictor
from .deciding.shares import Share as Share
from .records.gradebooks import (
    DEFERRED as DEFERRED,
    NO as NO,
    UNCHECKED as UNCHECKED,
    YES as YES,
    Assessment as Assessment,
    Forecast as Forecast,
    Gradebook as Gradebook,
    Reason as Reason,
)
from .records.rubrics import Rubric as Rubric, RubricOption as RubricOption
from .store.adjustments import Adjustment as Adjustment
from .store.course import Course as Course
from .store.gradebook import read_gradebook as read_gradebook
from .store.labels import Label as Label, label_history as label_history, undo as undo
from .store.rubrics import question_ids as question_ids, read_rubric as read_rubric
from .web.server import serve as serve
from .workflow.access import revoke as revoke
from .workflow.adjusting import adjust as adjust
from .workflow.checks.audits import (
    Audited as Audited,
    AuditErrors as AuditErrors,
    AuditReport as AuditReport,
    audit_errors as audit_errors,
    audit_report as audit_report,
    cancel_audit as cancel_audit,
    draw_audit as draw_audit,
)
from .workflow.checks.trials import (
    TrialReport as TrialReport,
    Verdict as Verdict,
    end_trial as end_trial,
    resume_trial as resume_trial,
    start_trial as start_trial,
    trial_report as trial_report,
)
from .workflow.exporting import Exported as Exported, export as export
from .workflow.grading import grade as grade
from .workflow.intake.importing import Imported as Imported, import_work as import_work
from .workflow.intake.results import (
    ImportedResults as ImportedResults,
    import_results as import_results,
)
from .workflow.intake.rosters import (
    import_roster as import_roster,
    merge_students as merge_students,
)
from .workflow.intake.undoing import undo_import as undo_import
from .workflow.labelling import label as label
from .workflow.models import (
    load_model as load_model,
    model_predictor as model_predictor,
    open_model as open_model,
)
from .workflow.predicting import predict as predict
from .workflow.questions import (
    delete_question as delete_question,
    merge_questions as merge_questions,
    rename_question as rename_question,
)
from .workflow.release.changes import (
    Change as Change,
    accept_changes as accept_changes,
    pending_changes as pending_changes,
)
from .workflow.release.releasing import (
    Released as Released,
    release as release,
    withdraw as withdraw,
)
from .workflow.rubrics import edit_rubric as edit_rubric
from .workflow.training import train as train
