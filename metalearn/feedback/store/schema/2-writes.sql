-- What the server answered to each write, so that a repeat gets that answer and changes nothing.
CREATE TABLE writes (
    write TEXT PRIMARY KEY,
    time TEXT NOT NULL,
    -- A JSON object.
    reply TEXT NOT NULL
);
CREATE INDEX writes_by_time ON writes (time);
