-- Version 2 of releases, of what students say back, and of audits and trials.

ALTER TABLE releases RENAME TO releases_1;
ALTER TABLE audits RENAME TO audits_1;
ALTER TABLE trials RENAME TO trials_1;

-- Everything that a student has been shown. Their pages carry these numbers, so none is used twice.
CREATE TABLE releases (
    release INTEGER PRIMARY KEY AUTOINCREMENT,
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    time TEXT NOT NULL,
    -- A JSON object.
    content TEXT NOT NULL,
    -- Whether the student's link shows this one.
    shown INTEGER NOT NULL,
    -- Whether it is from version 1, whose pages carry no number.
    upgraded INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX releases_of_submission ON releases (submission);
CREATE INDEX releases_of_answer ON releases (answer);
CREATE UNIQUE INDEX shown_releases ON releases (submission) WHERE shown;

CREATE TABLE released_questions (
    question_id TEXT PRIMARY KEY REFERENCES questions,
    time TEXT NOT NULL,
    -- The question's last revision at which every page was up to date.
    revision INTEGER NOT NULL,
    -- Rises whenever a page changes.
    stamp INTEGER NOT NULL
);

-- What students and graders have said of a release. Messages are only ever added.
CREATE TABLE messages (
    message INTEGER PRIMARY KEY AUTOINCREMENT,
    release INTEGER NOT NULL REFERENCES releases,
    -- Empty for the feedback as a whole.
    option_id TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('agree', 'disagree', 'rate', 'reply', 'close', 'reopen')),
    -- A comment, a reply, or a rating's digit.
    text TEXT NOT NULL,
    -- Empty in a student's message.
    grader TEXT NOT NULL,
    -- Whose feedback a student spoke of: 'human', 'model' or 'both'.
    source TEXT NOT NULL,
    time TEXT NOT NULL,
    -- When the student wrote it, which for a file is before it arrived.
    written TEXT NOT NULL
);
CREATE INDEX messages_of_release ON messages (release, option_id);

CREATE TABLE audits (
    audit INTEGER PRIMARY KEY,
    question_id TEXT NOT NULL REFERENCES questions,
    -- How many of its draws, in their order, are in the sample.
    size INTEGER NOT NULL,
    -- A JSON object of the state that it judges. Version 1 kept none.
    state TEXT
);

-- Every submission that an audit may draw, in a random order.
CREATE TABLE audit_draws (
    audit INTEGER NOT NULL REFERENCES audits ON DELETE CASCADE,
    place INTEGER NOT NULL,
    submission INTEGER NOT NULL REFERENCES submissions,
    answer INTEGER NOT NULL REFERENCES answers,
    -- A JSON object: the decisions when the audit began, of the options that had no label.
    decisions TEXT NOT NULL,
    PRIMARY KEY (audit, place)
);
CREATE INDEX audit_draws_of_answer ON audit_draws (answer);
CREATE INDEX audit_draws_of_submission ON audit_draws (submission);

CREATE TABLE trials (
    question_id TEXT PRIMARY KEY REFERENCES questions,
    -- Only releases with a higher number are the trial's.
    since INTEGER NOT NULL,
    -- Null while it is under way. Then a JSON list of what each student had said by its end.
    opinions TEXT
);

CREATE TABLE trial_arms (
    submission INTEGER PRIMARY KEY REFERENCES submissions,
    arm TEXT NOT NULL CHECK (arm IN ('human', 'model'))
);

-- The rest moves the rows of version 1.

INSERT INTO releases (submission, answer, time, content, shown, upgraded)
SELECT submission, r.answer, r.time, json_set(
    content,
    '$.open', json((
        SELECT json_group_array(option_id) FROM options o WHERE o.question_id = s.question_id
            AND name IN (SELECT value FROM json_each(content, '$.pending')))),
    '$.labelled', json((
        SELECT json_group_array(option_id) FROM (
            SELECT option_id, mark, max(label) FROM labels l JOIN actions a USING (action)
            WHERE l.answer = r.answer AND a.time <= r.time AND (undone IS NULL OR undone > r.time)
            GROUP BY option_id)
        WHERE mark != -1))
), 1, 1
FROM releases_1 r JOIN submissions s USING (submission);

-- Withdrawing deleted a release, and left its responses.
INSERT INTO releases (submission, answer, time, content, shown, upgraded)
SELECT submission, answer, '',
    '{"remarks": [], "labelled": [], "source": "model", "blind": false}', 0, 1
FROM submissions WHERE submission IN (
    SELECT submission FROM responses UNION SELECT submission FROM ratings
    EXCEPT SELECT submission FROM releases_1);

INSERT INTO released_questions (question_id, time, revision, stamp)
SELECT question_id, max(time), coalesce(
    (SELECT CAST(value AS INTEGER) FROM settings WHERE name = 'released revision of ' || question_id), 0), 0
FROM releases_1 JOIN submissions USING (submission) GROUP BY question_id;

-- A reply was written on every open response to a remark. It becomes one message, after the last.
INSERT INTO messages (release, option_id, kind, text, grader, source, time, written)
SELECT release, option_id, kind, text, grader, source, said.time, said.time FROM (
    SELECT submission, option_id, iif(agrees, 'agree', 'disagree') AS kind, comment AS text,
        '' AS grader, source, time, response AS place, 0 AS is_reply
    FROM responses
    UNION ALL
    SELECT submission, option_id, iif(reply = '', 'close', 'reply'), reply,
        resolved_by, '', resolved, max(response), 1
    FROM responses WHERE resolved IS NOT NULL GROUP BY submission, option_id, resolved, reply
    UNION ALL
    SELECT submission, '', 'rate', rating, '', coalesce(json_extract(content, '$.source'), 'both'),
        ratings.time, 0, 0
    FROM ratings LEFT JOIN releases_1 USING (submission)
) said JOIN releases USING (submission)
ORDER BY said.time, place, is_reply;

INSERT INTO audits (question_id, size)
SELECT question_id, count(*) FROM audits_1 JOIN submissions USING (submission) GROUP BY question_id;

INSERT INTO audit_draws (audit, place, submission, answer, decisions)
SELECT audit, row_number() OVER (PARTITION BY audit ORDER BY draw) - 1, submission, answer, decisions
FROM audits_1 JOIN submissions USING (submission) JOIN audits USING (question_id);

INSERT INTO trial_arms (submission, arm) SELECT submission, arm FROM trials_1;

INSERT INTO trials (question_id, since)
SELECT DISTINCT question_id, 0 FROM trials_1 JOIN submissions USING (submission);

-- An ended trial was a setting: the columns of (submission, source, share), and of (submission,
-- rating). Its shares mix remarks with the feedback as a whole, so they get no count of remarks.
WITH cells AS MATERIALIZED (
    SELECT question_id, part.key AS part, list.key AS list, cell.key AS place, cell.value AS value
    FROM trials JOIN settings ON name = 'ended trial of ' || question_id,
        json_each(settings.value) part, json_each(part.value) list, json_each(list.value) cell
), kept AS MATERIALIZED (
    SELECT part, max(iif(list = 0, value, NULL)) AS submission,
        max(iif(list = 1, value, NULL)) AS second, max(iif(list = 2, value, NULL)) AS third
    FROM cells GROUP BY question_id, part, place
)
UPDATE trials SET opinions = (
    SELECT json_group_array(json_array(arm, json(groups), shares.third, NULL, NULL, stars.second))
    FROM trials_1 t JOIN submissions s USING (submission) JOIN students USING (student_id)
        LEFT JOIN kept shares
            ON shares.part = 0 AND shares.submission = t.submission AND shares.second = arm
        LEFT JOIN kept stars ON stars.part = 1 AND stars.submission = t.submission
    WHERE s.question_id = trials.question_id)
WHERE question_id IN (SELECT question_id FROM cells);

DELETE FROM settings WHERE name GLOB 'released revision of *' OR name GLOB 'ended trial of *';
DROP TABLE releases_1;
DROP TABLE responses;
DROP TABLE ratings;
DROP TABLE audits_1;
DROP TABLE trials_1;
