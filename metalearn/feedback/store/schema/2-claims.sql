-- What each grader has open, so that no two are handed the same answer. A screen may hold several.
DROP TABLE claims;
CREATE TABLE claims (
    answer INTEGER PRIMARY KEY REFERENCES answers ON DELETE CASCADE,
    grader TEXT NOT NULL,
    -- Tells apart one grader's tabs.
    screen TEXT NOT NULL,
    time TEXT NOT NULL
);
