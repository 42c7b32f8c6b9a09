-- Version 2 of questions and options.

ALTER TABLE questions ADD COLUMN max_wrong REAL NOT NULL DEFAULT 0.05;
-- A JSON list of texts.
ALTER TABLE questions ADD COLUMN reference_answers TEXT NOT NULL DEFAULT '[]';
ALTER TABLE questions ADD COLUMN max_points REAL;
ALTER TABLE questions ADD COLUMN floor REAL;
ALTER TABLE questions ADD COLUMN ceiling REAL;

ALTER TABLE options ADD COLUMN test TEXT NOT NULL DEFAULT '';

-- What an option was called before it was renamed or moved, which a late sheet may still call it.
CREATE TABLE former_names (
    question_id TEXT NOT NULL REFERENCES questions,
    option_id TEXT NOT NULL,
    item TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (question_id, option_id, item, name)
);
