-- Version 2 of what imports bring: students, groups, files and autograders' results.

-- How far the id can be trusted to be the school's: see `IdSource`.
ALTER TABLE students ADD COLUMN id_source INTEGER NOT NULL DEFAULT 1;
ALTER TABLE students ADD COLUMN on_roster INTEGER NOT NULL DEFAULT 0;

-- A student's other ids, such as Canvas's number for them.
CREATE TABLE aliases (
    system TEXT NOT NULL,
    alias TEXT NOT NULL,
    student_id TEXT NOT NULL REFERENCES students,
    PRIMARY KEY (system, alias)
);
CREATE INDEX aliases_by_student ON aliases (student_id);

-- A group's work has a row for each member, with the work's own id here. It is otherwise empty.
ALTER TABLE submissions ADD COLUMN team TEXT NOT NULL DEFAULT '';
-- A JSON object of what an LMS calls the submission.
ALTER TABLE submissions ADD COLUMN lms_ids TEXT NOT NULL DEFAULT '{}';
-- A JSON list of the adjustment and the comment that the latest import gave.
ALTER TABLE submissions ADD COLUMN imported_adjustment TEXT NOT NULL DEFAULT '[0.0, ""]';

-- The texts that a submission had before it was handed in again.
CREATE TABLE former_answers (
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    PRIMARY KEY (submission, answer)
);
CREATE INDEX former_answers_by_answer ON former_answers (answer);
INSERT INTO former_answers (submission, answer)
    SELECT submission, answer FROM labels UNION SELECT submission, answer FROM releases
    EXCEPT SELECT submission, answer FROM submissions;

-- The files of an answer that could not be read as text, as they were handed in.
CREATE TABLE originals (
    original INTEGER PRIMARY KEY,
    answer INTEGER NOT NULL REFERENCES answers,
    name TEXT NOT NULL,
    content BLOB NOT NULL
);
CREATE INDEX originals_by_answer ON originals (answer);

CREATE TABLE results (
    submission INTEGER NOT NULL REFERENCES submissions,
    -- The format that they came in. A later import replaces those of its own format.
    tool TEXT NOT NULL,
    -- The text that the submission had at the time.
    answer INTEGER NOT NULL REFERENCES answers,
    -- A JSON list of [name, passed, score, output].
    tests TEXT NOT NULL,
    PRIMARY KEY (submission, tool)
);
CREATE INDEX results_by_answer ON results (answer);

-- A JSON object of the points and limits that the latest import gave, so that a repeat of it
-- undoes no edit.
ALTER TABLE questions ADD COLUMN imported_scoring TEXT NOT NULL DEFAULT '{}';
UPDATE questions SET language = 'cpp' WHERE language = 'c++';

-- The rows that the last import changed, as JSON objects. Null stands for no row.
CREATE TABLE journal (
    name TEXT NOT NULL,
    -- A JSON list of the row's key.
    key TEXT NOT NULL,
    before TEXT,
    after TEXT
);
