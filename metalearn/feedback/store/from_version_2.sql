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

-- A result's text is part of its key, also in the record from which the last import is undone.
UPDATE journal SET key = json_insert(key, '$[#]', coalesce((
    SELECT answer FROM results
    WHERE submission = json_extract(journal.key, '$[0]') AND tool = json_extract(journal.key, '$[1]')
), json_extract(before, '$.answer')))
WHERE name = 'results';

-- The model reads longer answers.
UPDATE answers SET note = '' WHERE note = 'too long' AND length(CAST(text AS BLOB)) <= 256000;

-- The rubric of a release was not kept, and the present one may have been edited since. So it has
-- the words and points that most pages show, and the present ones only where no page says.
-- Beside max(), SQLite takes the other columns from the row that has the maximum.
CREATE TEMP TABLE shown_options AS SELECT question_id, option_id, item, text, points, max(pages) FROM (
    SELECT question_id, json_extract(value, '$.option_id') AS option_id,
        json_extract(value, '$.item') AS item, json_extract(value, '$.text') AS text,
        json_extract(value, '$.points') AS points, count(*) AS pages
    FROM releases JOIN submissions USING (submission), json_each(content, '$.remarks')
    WHERE shown GROUP BY 1, 2, 3, 4, 5
) GROUP BY question_id, option_id;
CREATE TEMP TABLE shown_scales AS SELECT question_id, base_points, out_of, max(pages) FROM (
    SELECT question_id, json_extract(content, '$.base_points') AS base_points,
        json_extract(content, '$.out_of') AS out_of, count(*) AS pages
    FROM releases JOIN submissions USING (submission) WHERE shown GROUP BY 1, 2, 3
) GROUP BY question_id;
UPDATE released_questions SET rubric = (
    SELECT json_object('prompt', prompt, 'base_points', coalesce(scale.base_points, q.base_points),
        'max_points', coalesce(out_of, max_points), 'floor', floor, 'ceiling', ceiling, 'options', json((
            SELECT json_group_array(json_object('option_id', option_id, 'name', name, 'item', item,
                'feedback', feedback, 'points', points, 'exclusive', exclusive))
            FROM (SELECT option_id, name, exclusive, coalesce(s.item, o.item) AS item,
                    coalesce(text, feedback) AS feedback, coalesce(s.points, o.points) AS points
                FROM options o LEFT JOIN shown_options s USING (question_id, option_id)
                WHERE question_id = q.question_id AND coalesce(position, text) IS NOT NULL
                ORDER BY position))))
    FROM questions q LEFT JOIN shown_scales scale USING (question_id)
    WHERE q.question_id = released_questions.question_id);
