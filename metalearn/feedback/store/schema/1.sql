-- Version 1 of a course. Times are ISO 8601 in UTC.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE questions (
    question_id TEXT PRIMARY KEY,
    prompt TEXT NOT NULL DEFAULT '',
    language TEXT NOT NULL DEFAULT '',
    base_points REAL NOT NULL DEFAULT 0,
    target_precision REAL NOT NULL DEFAULT 0.9,
    -- Rises with every change that a prediction depends on.
    revision INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE options (
    question_id TEXT NOT NULL REFERENCES questions,
    option_id TEXT NOT NULL,
    name TEXT NOT NULL,
    item TEXT NOT NULL,
    feedback TEXT NOT NULL,
    points REAL NOT NULL,
    exclusive INTEGER NOT NULL,
    -- Null once it is taken off the rubric. Its labels stay.
    position INTEGER,
    PRIMARY KEY (question_id, option_id)
);

CREATE TABLE students (
    student_id TEXT PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL DEFAULT '',
    email TEXT NOT NULL DEFAULT '',
    -- A JSON object of column names and values.
    groups TEXT NOT NULL DEFAULT '{}'
);

-- A question's distinct texts.
CREATE TABLE answers (
    answer INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    -- Both are null while only a submission's marks are known.
    digest BLOB,
    note TEXT NOT NULL,
    text TEXT,
    UNIQUE (question_id, digest)
);

CREATE TABLE submissions (
    submission INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    submission_id TEXT NOT NULL,
    student_id TEXT NOT NULL REFERENCES students,
    answer INTEGER NOT NULL REFERENCES answers,
    -- A JSON list.
    notes TEXT NOT NULL,
    UNIQUE (question_id, submission_id)
);
CREATE INDEX submissions_by_student ON submissions (student_id);
CREATE INDEX submissions_by_answer ON submissions (answer);

-- Labels are only ever added. Undoing an action leaves its labels here, without effect.
CREATE TABLE actions (
    action INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    grader TEXT NOT NULL,
    time TEXT NOT NULL,
    imported INTEGER NOT NULL,
    undone TEXT
);
CREATE INDEX actions_by_question ON actions (question_id);

CREATE TABLE labels (
    label INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES actions,
    submission INTEGER NOT NULL REFERENCES submissions,
    -- The text that the grader saw.
    answer INTEGER NOT NULL REFERENCES answers,
    option_id TEXT NOT NULL,
    -- 1 is yes, 0 no, and -1 not checked.
    mark INTEGER NOT NULL CHECK (mark IN (-1, 0, 1))
);
CREATE INDEX labels_by_action ON labels (action);
CREATE INDEX labels_by_answer ON labels (answer);
CREATE INDEX labels_by_submission ON labels (submission);

-- What each grader has open, so that no two are handed the same answer.
CREATE TABLE claims (
    grader TEXT PRIMARY KEY,
    answer INTEGER NOT NULL REFERENCES answers,
    time TEXT NOT NULL
);

CREATE TABLE predictions (
    question_id TEXT PRIMARY KEY REFERENCES questions,
    revision INTEGER NOT NULL,
    -- A JSON list, which names the arrays' columns.
    option_ids TEXT NOT NULL,
    -- An npz file of an Assessment, and of the answers that its rows stand for.
    arrays BLOB NOT NULL
);

CREATE TABLE audits (
    draw INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL UNIQUE REFERENCES submissions,
    -- A JSON object: the model's decisions when it was drawn, of the options that had no label.
    decisions TEXT NOT NULL
);

CREATE TABLE trials (
    submission INTEGER PRIMARY KEY REFERENCES submissions,
    arm TEXT NOT NULL CHECK (arm IN ('human', 'model'))
);

-- What a student sees. It changes only when the question is released again.
CREATE TABLE releases (
    submission INTEGER PRIMARY KEY REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    time TEXT NOT NULL,
    -- A JSON object.
    content TEXT NOT NULL
);

CREATE TABLE responses (
    response INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions,
    -- Empty for the feedback as a whole.
    option_id TEXT NOT NULL,
    source TEXT NOT NULL,
    agrees INTEGER NOT NULL,
    comment TEXT NOT NULL,
    time TEXT NOT NULL,
    reply TEXT NOT NULL DEFAULT '',
    resolved_by TEXT,
    resolved TEXT
);
CREATE INDEX responses_by_submission ON responses (submission, option_id);

CREATE TABLE ratings (
    submission INTEGER PRIMARY KEY REFERENCES submissions,
    rating INTEGER NOT NULL CHECK (rating BETWEEN 1 AND 5),
    time TEXT NOT NULL
);
