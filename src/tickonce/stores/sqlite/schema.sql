-- Every name starts with tickonce_, and the format has a table of its own, since this may be the app's database.

CREATE TABLE IF NOT EXISTS tickonce_records (
    id          INTEGER PRIMARY KEY,
    namespace   TEXT NOT NULL,
    job         TEXT NOT NULL,
    key         TEXT NOT NULL,
    version     TEXT NOT NULL,
    lane        TEXT NOT NULL,
    due_at      INTEGER NOT NULL,
    wake        INTEGER NOT NULL,  -- lease_until while it is held, otherwise due_at
    token       INTEGER NOT NULL DEFAULT 0,
    lease_until INTEGER NOT NULL DEFAULT 0,
    claimed_at  INTEGER NOT NULL DEFAULT 0,
    mark        TEXT NOT NULL DEFAULT '',
    holder      TEXT,              -- the op of the claim that holds it
    woke        INTEGER,           -- its wake time before that claim
    body        TEXT NOT NULL      -- last, so that reading another column never walks through it
);
CREATE UNIQUE INDEX IF NOT EXISTS tickonce_records_by_key ON tickonce_records (namespace, job, key);
CREATE INDEX IF NOT EXISTS tickonce_records_by_wake ON tickonce_records (namespace, lane, wake);
CREATE INDEX IF NOT EXISTS tickonce_records_held ON tickonce_records (namespace, holder) WHERE holder IS NOT NULL;

CREATE TABLE IF NOT EXISTS tickonce_history (
    id        INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    job       TEXT NOT NULL,
    key       TEXT NOT NULL,
    status    TEXT NOT NULL,
    at        INTEGER NOT NULL,
    seq       INTEGER NOT NULL,
    tick      INTEGER NOT NULL,
    body      TEXT NOT NULL
);
-- The only index, to keep finishing a run cheap. Reads merge its (job, status) ranges, which pruning keeps short.
CREATE INDEX IF NOT EXISTS tickonce_history_by_status ON tickonce_history (namespace, job, status, at, seq, key);

-- The last few minutes' commits, for recognising a replay and for other processes to read hints from.
CREATE TABLE IF NOT EXISTS tickonce_commits (
    id        INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    op        TEXT NOT NULL,
    at        INTEGER NOT NULL,
    hints     TEXT,
    refused   TEXT NOT NULL
);

-- The view outlasts a tool that drops the tables. See losses.py.
INSERT OR IGNORE INTO tickonce_records (namespace, job, key, version, lane, due_at, wake, body)
SELECT '', '$loss', '', 'lost', '$loss', $now, $now, '' FROM sqlite_master
WHERE name = 'tickonce_installed' AND NOT EXISTS (SELECT 1 FROM tickonce_records)
    AND NOT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'tickonce_meta');

-- `token` is the latest fencing token, so that tokens grow even if the clock does not.
CREATE TABLE IF NOT EXISTS tickonce_meta AS SELECT $format AS format, 0 AS token;

CREATE VIEW IF NOT EXISTS tickonce_installed AS SELECT 1 AS installed;
