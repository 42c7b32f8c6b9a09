-- A course, at version 3. Times are ISO 8601 in UTC.

-- The instructor's token, the cookies' secret, the model's name, and a few counters.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- QUESTIONS AND RUBRICS. `Rubric` and `RubricOption` say what the columns mean.

CREATE TABLE questions (
    question_id TEXT PRIMARY KEY,
    prompt TEXT NOT NULL DEFAULT '',
    language TEXT NOT NULL DEFAULT '',
    base_points REAL NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,  -- Rises with every change that a prediction depends on.
    -- A JSON object of the latest import's points and limits, so that a repeat undoes no edit.
    imported_scoring TEXT NOT NULL DEFAULT '{}',
    max_wrong REAL NOT NULL DEFAULT 0.05,
    reference_answers TEXT NOT NULL DEFAULT '[]',  -- A JSON list of texts.
    max_points REAL,
    floor REAL,
    ceiling REAL
);

CREATE TABLE options (
    question_id TEXT NOT NULL REFERENCES questions,
    option_id TEXT NOT NULL,
    name TEXT NOT NULL,
    item TEXT NOT NULL,
    feedback TEXT NOT NULL,
    points REAL NOT NULL,
    exclusive INTEGER NOT NULL,
    position INTEGER,  -- Null once it is taken off the rubric. Its labels stay.
    test TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (question_id, option_id)
);

-- What an option was called before it was renamed or moved, which a late sheet may still call it.
CREATE TABLE former_names (
    question_id TEXT NOT NULL REFERENCES questions,
    option_id TEXT NOT NULL,
    item TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (question_id, option_id, item, name)
);

-- STUDENTS AND THEIR WORK

CREATE TABLE students (
    student_id TEXT PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,  -- The secret in their link.
    name TEXT NOT NULL DEFAULT '',
    email TEXT NOT NULL DEFAULT '',
    groups TEXT NOT NULL DEFAULT '{}',  -- A JSON object of column names and values.
    id_source INTEGER NOT NULL DEFAULT 1,  -- An `IdSource`: how far the id can be trusted.
    on_roster INTEGER NOT NULL DEFAULT 0
);

-- A student's other ids, such as Canvas's number for them, or the token of a merged record.
CREATE TABLE aliases (
    system TEXT NOT NULL,
    alias TEXT NOT NULL,
    student_id TEXT NOT NULL REFERENCES students,
    PRIMARY KEY (system, alias)
);
CREATE INDEX aliases_by_student ON aliases (student_id);

-- A question's distinct texts. Duplicates share one.
CREATE TABLE answers (
    answer INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    digest BLOB,  -- It and the text are null while only a submission's marks are known.
    note TEXT NOT NULL,  -- Such as 'empty' or 'too long'.
    text TEXT,
    UNIQUE (question_id, digest)
);

-- A group's work has a row for each member.
CREATE TABLE submissions (
    submission INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    submission_id TEXT NOT NULL,
    student_id TEXT NOT NULL REFERENCES students,
    answer INTEGER NOT NULL REFERENCES answers,
    notes TEXT NOT NULL,  -- A JSON list.
    team TEXT NOT NULL DEFAULT '',  -- The id of a group's work, and otherwise empty.
    lms_ids TEXT NOT NULL DEFAULT '{}',  -- A JSON object of what an LMS calls it.
    imported_adjustment TEXT NOT NULL DEFAULT '[0.0, ""]',  -- The latest import's, with a comment.
    UNIQUE (question_id, submission_id)
);
CREATE INDEX submissions_by_student ON submissions (student_id);
CREATE INDEX submissions_by_answer ON submissions (answer);

-- The texts that a submission had before it was handed in again.
CREATE TABLE former_answers (
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    PRIMARY KEY (submission, answer)
);
CREATE INDEX former_answers_by_answer ON former_answers (answer);

-- The files of an answer that could not be read as text, as they were handed in.
CREATE TABLE originals (
    original INTEGER PRIMARY KEY,
    answer INTEGER NOT NULL REFERENCES answers,
    name TEXT NOT NULL,
    content BLOB NOT NULL
);
CREATE INDEX originals_by_answer ON originals (answer);

-- An autograder's results.
CREATE TABLE results (
    submission INTEGER NOT NULL REFERENCES submissions,
    tool TEXT NOT NULL,  -- Their format. A later import replaces those of its own format.
    answer INTEGER NOT NULL REFERENCES answers,  -- The text that the submission had at the time.
    tests TEXT NOT NULL,  -- A JSON list of [name, passed, score, output].
    PRIMARY KEY (submission, tool, answer)
);
CREATE INDEX results_by_answer ON results (answer);

-- The rows that the last import changed, from which it can be undone.
CREATE TABLE journal (
    name TEXT NOT NULL,  -- The table's.
    key TEXT NOT NULL,  -- A JSON list.
    before TEXT,  -- A JSON object, or null for no row.
    after TEXT
);

-- GRADING

-- Labels are only ever added. Undoing an action leaves its labels, without effect.
CREATE TABLE actions (
    action INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    grader TEXT NOT NULL,
    time TEXT NOT NULL,
    imported INTEGER NOT NULL,
    undone TEXT  -- When, if it is.
);
CREATE INDEX actions_by_question ON actions (question_id);

CREATE TABLE labels (
    label INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES actions,
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,  -- The text that the grader saw.
    option_id TEXT NOT NULL,
    mark INTEGER NOT NULL CHECK (mark IN (-1, 0, 1))  -- 1 is yes, 0 no, and -1 not checked.
);
CREATE INDEX labels_by_action ON labels (action);
CREATE INDEX labels_by_answer ON labels (answer);
CREATE INDEX labels_by_submission ON labels (submission);

-- Points and words for one submission, beside the rubric. Its latest row holds.
CREATE TABLE adjustments (
    adjustment INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions ON DELETE CASCADE,
    points REAL NOT NULL,
    comment TEXT NOT NULL,
    grader TEXT NOT NULL,
    time TEXT NOT NULL
);
CREATE INDEX adjustments_by_submission ON adjustments (submission);

CREATE TABLE predictions (
    question_id TEXT PRIMARY KEY REFERENCES questions,
    revision INTEGER NOT NULL,  -- The question's, when they were made.
    option_ids TEXT NOT NULL,  -- A JSON list, which names the arrays' columns.
    arrays BLOB NOT NULL  -- An npz file of an `Assessment`, and the answers of its rows.
);

-- WHAT STUDENTS SEE, AND WHAT THEY SAY

-- Everything that a student has been shown. Pages carry these numbers, so none is used twice.
CREATE TABLE releases (
    release INTEGER PRIMARY KEY AUTOINCREMENT,
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    time TEXT NOT NULL,
    content TEXT NOT NULL,  -- A JSON object, which `Release` describes.
    shown INTEGER NOT NULL,  -- Whether the student's link shows this one.
    upgraded INTEGER NOT NULL DEFAULT 0  -- Whether it is from version 1, and has no number on it.
);
CREATE INDEX releases_of_submission ON releases (submission);
CREATE INDEX releases_of_answer ON releases (answer);
CREATE UNIQUE INDEX shown_releases ON releases (submission) WHERE shown;

CREATE TABLE released_questions (
    question_id TEXT PRIMARY KEY REFERENCES questions,
    time TEXT NOT NULL,
    revision INTEGER NOT NULL,  -- The question's last at which every page was up to date.
    stamp INTEGER NOT NULL,  -- Rises whenever a page changes.
    rubric TEXT NOT NULL DEFAULT '{}'  -- The prompt, words and points of its last release, as JSON.
);

-- What students and graders have said of a release. Rows are only ever added: see `Message`.
CREATE TABLE messages (
    message INTEGER PRIMARY KEY AUTOINCREMENT,
    release INTEGER NOT NULL REFERENCES releases,
    option_id TEXT NOT NULL,  -- Empty for the feedback as a whole.
    kind TEXT NOT NULL CHECK (kind IN ('agree', 'disagree', 'rate', 'reply', 'close', 'reopen')),
    text TEXT NOT NULL,  -- A comment, a reply, or a rating's digit.
    grader TEXT NOT NULL,  -- Empty in a student's message.
    source TEXT NOT NULL,  -- Whose feedback a student spoke of: 'human', 'model' or 'both'.
    time TEXT NOT NULL,
    written TEXT NOT NULL  -- When the student wrote it, which for a file is before it arrived.
);
CREATE INDEX messages_of_release ON messages (release, option_id);

-- THE SAMPLES THAT MEASURE THE MODEL

CREATE TABLE audits (
    audit INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    size INTEGER NOT NULL,  -- It has reached the draws whose place is under this.
    state TEXT  -- The `AuditedState` as JSON. Version 1 kept none.
);

-- Every submission that an audit may draw, in a random order.
CREATE TABLE audit_draws (
    audit INTEGER NOT NULL REFERENCES audits ON DELETE CASCADE,
    place INTEGER NOT NULL,
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    decisions TEXT NOT NULL,  -- A JSON object, of the options that had no label when it began.
    marks TEXT,  -- Null until it is sealed. Then its blind grade by option, or {} if it has none.
    skipped INTEGER NOT NULL DEFAULT 0,  -- Whether it was taken back, while later ones were graded.
    PRIMARY KEY (audit, place)
);
CREATE INDEX audit_draws_of_answer ON audit_draws (answer);
CREATE INDEX audit_draws_of_submission ON audit_draws (submission);

-- Where a grader has been shown the model's view, so that no audit may count a later label.
CREATE TABLE swayed (
    answer INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE,
    option_id TEXT NOT NULL,
    PRIMARY KEY (answer, option_id)
);

CREATE TABLE trials (
    question_id TEXT PRIMARY KEY REFERENCES questions,
    since INTEGER NOT NULL,  -- Only releases with a higher number are the trial's.
    opinions TEXT  -- Null while it is under way. Then a JSON list of each `Opinion` at its end.
);

CREATE TABLE trial_arms (
    submission INTEGER PRIMARY KEY REFERENCES submissions,
    arm TEXT NOT NULL CHECK (arm IN ('human', 'model'))
);

-- WHAT ONLY A SERVED COURSE NEEDS

-- The browsers that are signed in. A cookie counts only while its row is here.
CREATE TABLE sign_ins (
    digest BLOB PRIMARY KEY,  -- The SHA-256 of the secret in the cookie.
    grader TEXT NOT NULL DEFAULT '',  -- Empty until the grader has given a name.
    time TEXT NOT NULL
);

-- What each grader has open, so that no two are handed the same answer.
CREATE TABLE claims (
    answer INTEGER PRIMARY KEY REFERENCES answers ON DELETE CASCADE,
    grader TEXT NOT NULL,
    screen TEXT NOT NULL,  -- Tells apart one grader's tabs.
    time TEXT NOT NULL
);

-- Alike answers that a grader has unticked from each other's group. The lower number is first.
CREATE TABLE unticked (
    answer INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE,
    other INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE,
    PRIMARY KEY (answer, other)
);
CREATE INDEX unticked_by_other ON unticked (other);

-- The server's reply to each write, as JSON, so that a repeat gets it again and changes nothing.
CREATE TABLE writes (write TEXT PRIMARY KEY, time TEXT NOT NULL, reply TEXT NOT NULL);
CREATE INDEX writes_by_time ON writes (time);
