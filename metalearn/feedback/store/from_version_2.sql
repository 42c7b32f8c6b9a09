-- Makes the rows of a course of version 2, or of an earlier one, mean what those of version 3 do.
-- The tables of schema.sql are filled by now. The course's own are still there, with an "_old".

-- A name is one browser's. The others that had it are asked for another.
UPDATE sign_ins SET grader = ''
WHERE rowid NOT IN (SELECT max(rowid) FROM sign_ins GROUP BY lower(grader));

-- A target precision becomes the one promise, unless that is stricter already.
UPDATE questions SET max_wrong = min(questions.max_wrong, round(1 - old.target_precision, 8))
FROM questions_old old WHERE old.question_id = questions.question_id AND old.target_precision > 0;
UPDATE predictions SET revision = revision - 1
WHERE question_id IN (SELECT question_id FROM questions_old WHERE target_precision > 0);
UPDATE audits SET state = json_remove(state, '$.target_precision');
