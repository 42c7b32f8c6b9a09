-- Points and words that a grader gave to one submission, beside the rubric. Rows are only ever
-- added, and a submission's latest one holds.

CREATE TABLE adjustments (
    adjustment INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions ON DELETE CASCADE,
    points REAL NOT NULL,
    comment TEXT NOT NULL,
    grader TEXT NOT NULL,
    time TEXT NOT NULL
);
CREATE INDEX adjustments_by_submission ON adjustments (submission);
