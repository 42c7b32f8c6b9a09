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
UPDATE releases SET answer = own FROM parted
WHERE releases.submission = parted.submission AND answer = shared;
UPDATE submissions SET answer = own FROM parted WHERE submissions.submission = parted.submission;

DROP TABLE inherited;
DROP TABLE parted;
