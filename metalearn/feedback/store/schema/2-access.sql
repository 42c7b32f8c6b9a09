-- The browsers that are signed in. A cookie counts only while its row is here.

CREATE TABLE sign_ins (
    -- The SHA-256 of the secret in the cookie.
    digest BLOB PRIMARY KEY,
    -- Empty until the grader has given a name.
    grader TEXT NOT NULL DEFAULT '',
    time TEXT NOT NULL
);
