-- Fills the tables of schema.sql from those of version 1, whose names have been given an "_old".
-- The order of the rows is that of their import, so it is kept. from_version_2.sql runs next.

INSERT INTO settings SELECT * FROM settings_old;
INSERT INTO questions (question_id, prompt, language, base_points, revision)
SELECT question_id, prompt, language, base_points, revision FROM questions_old ORDER BY rowid;
UPDATE questions SET language = 'cpp' WHERE language = 'c++';
INSERT INTO options (question_id, option_id, name, item, feedback, points, exclusive, position)
SELECT * FROM options_old ORDER BY rowid;
INSERT INTO students (student_id, token, name, email, groups)
SELECT * FROM students_old ORDER BY rowid;
INSERT INTO answers SELECT * FROM answers_old;
INSERT INTO submissions (submission, question_id, submission_id, student_id, answer, notes)
SELECT * FROM submissions_old;
INSERT INTO actions SELECT * FROM actions_old;
INSERT INTO labels SELECT * FROM labels_old;
INSERT INTO predictions SELECT * FROM predictions_old;

-- Version 1 stored every empty or unreadable submission of a question as one answer, so that a
-- label on one was a label on all. Each gets an answer of its own.
CREATE TEMP TABLE parted AS
SELECT submission, answer AS shared,
    (SELECT max(answer) FROM answers) + row_number() OVER (ORDER BY submission) AS own,
    notes LIKE '%"unreadable: %' AS unreadable
FROM submissions JOIN answers USING (answer) WHERE note = 'empty';
CREATE INDEX parted_by_submission ON parted (submission);

INSERT INTO answers (answer, question_id, digest, note, text)
SELECT own, question_id, CAST(own AS BLOB), iif(unreadable, 'unreadable', 'empty'), text
FROM parted JOIN answers ON answer = shared;

-- An empty one keeps the labels that it had from the others. An unreadable one never earned them.
CREATE TEMP TABLE inherited AS
SELECT action, parted.submission, own, option_id, mark
FROM parted JOIN (
    SELECT answer, action, option_id, mark, max(label) FROM labels JOIN actions USING (action)
    WHERE undone IS NULL AND answer IN (SELECT shared FROM parted) GROUP BY answer, option_id
) latest ON latest.answer = shared
WHERE NOT unreadable AND NOT EXISTS (
    SELECT 1 FROM labels JOIN actions USING (action) WHERE undone IS NULL
        AND submission = parted.submission AND answer = shared AND option_id = latest.option_id);

UPDATE labels SET answer = own FROM parted
WHERE labels.submission = parted.submission AND answer = shared;
INSERT INTO labels (action, submission, answer, option_id, mark) SELECT * FROM inherited;
UPDATE releases_old SET answer = own FROM parted
WHERE releases_old.submission = parted.submission AND answer = shared;
UPDATE submissions SET answer = own FROM parted WHERE submissions.submission = parted.submission;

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
FROM releases_old r JOIN submissions s USING (submission);

-- Withdrawing deleted a release, and left its responses.
INSERT INTO releases (submission, answer, time, content, shown, upgraded)
SELECT submission, answer, '',
    '{"remarks": [], "labelled": [], "source": "model", "blind": false}', 0, 1
FROM submissions WHERE submission IN (
    SELECT submission FROM responses_old UNION SELECT submission FROM ratings_old
    EXCEPT SELECT submission FROM releases_old);

INSERT INTO released_questions (question_id, time, revision, stamp)
SELECT question_id, max(time), coalesce(
    (SELECT CAST(value AS INTEGER) FROM settings WHERE name = 'released revision of ' || question_id), 0), 0
FROM releases_old JOIN submissions USING (submission) GROUP BY question_id;

-- A reply was written on every open response to a remark. It becomes one message, after the last.
INSERT INTO messages (release, option_id, kind, text, grader, source, time, written)
SELECT release, option_id, kind, text, grader, source, said.time, said.time FROM (
    SELECT submission, option_id, iif(agrees, 'agree', 'disagree') AS kind, comment AS text,
        '' AS grader, source, time, response AS place, 0 AS is_reply
    FROM responses_old
    UNION ALL
    SELECT submission, option_id, iif(reply = '', 'close', 'reply'), reply,
        resolved_by, '', resolved, max(response), 1
    FROM responses_old WHERE resolved IS NOT NULL GROUP BY submission, option_id, resolved, reply
    UNION ALL
    SELECT submission, '', 'rate', rating, '', coalesce(json_extract(content, '$.source'), 'both'),
        ratings_old.time, 0, 0
    FROM ratings_old LEFT JOIN releases_old USING (submission)
) said JOIN releases USING (submission)
ORDER BY said.time, place, is_reply;

INSERT INTO audits (question_id, size)
SELECT question_id, count(*) FROM audits_old JOIN submissions USING (submission) GROUP BY question_id;

INSERT INTO audit_draws (audit, place, submission, answer, decisions)
SELECT audit, row_number() OVER (PARTITION BY audit ORDER BY draw) - 1, submission, answer, decisions
FROM audits_old JOIN submissions USING (submission) JOIN audits USING (question_id);

INSERT INTO trial_arms (submission, arm) SELECT submission, arm FROM trials_old;

INSERT INTO trials (question_id, since)
SELECT DISTINCT question_id, 0 FROM trials_old JOIN submissions USING (submission);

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
    FROM trials_old t JOIN submissions s USING (submission) JOIN students USING (student_id)
        LEFT JOIN kept shares
            ON shares.part = 0 AND shares.submission = t.submission AND shares.second = arm
        LEFT JOIN kept stars ON stars.part = 1 AND stars.submission = t.submission
    WHERE s.question_id = trials.question_id)
WHERE question_id IN (SELECT question_id FROM cells);

DELETE FROM settings WHERE name GLOB 'released revision of *' OR name GLOB 'ended trial of *';

INSERT INTO former_answers (submission, answer)
SELECT submission, answer FROM labels UNION SELECT submission, answer FROM releases
EXCEPT SELECT submission, answer FROM submissions;
