-- Times are milliseconds since the Unix epoch. Names are UTF-8 in binary columns, since text collations ignore case or
-- trailing spaces, and an index on text would not fit the longest keys.

-- A claim changes no column's length, so that it writes in place and splits no page. To that end `holder` and `mark`
-- start with filler and outlast their lease, and count only while `is_leased`.
CREATE TABLE IF NOT EXISTS tickonce_records (
    namespace   VARBINARY(400) NOT NULL,
    job         VARBINARY(255) NOT NULL,
    `key`       VARBINARY(1200) NOT NULL,
    version     VARBINARY(64) NOT NULL,
    lane        VARBINARY(255) NOT NULL,
    due_at      BIGINT NOT NULL,
    wake        BIGINT NOT NULL,           -- lease_until while it is leased, and otherwise due_at
    is_leased   TINYINT NOT NULL DEFAULT 0,
    token       BIGINT NOT NULL DEFAULT 0,
    lease_until BIGINT NOT NULL DEFAULT 0,
    claimed_at  BIGINT NOT NULL DEFAULT 0,
    woke        BIGINT NOT NULL DEFAULT 0, -- its wake time before its latest claim
    holder      VARBINARY(64) NOT NULL,    -- the op of that claim
    mark        MEDIUMBLOB NOT NULL,       -- padded with NULs
    body        MEDIUMTEXT NOT NULL,
    PRIMARY KEY (namespace, job, `key`),
    KEY by_wake (namespace, is_leased, lane, wake)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- When the table was created. A process that knew an earlier one sees from this that it was dropped. See losses.py.
INSERT INTO tickonce_records (namespace, version, job, `key`, lane, due_at, wake, holder, mark, `body`)
SELECT '', 'created', '$created', '', '$created', $now, $now, '', '', '' FROM DUAL
WHERE NOT EXISTS (SELECT 1 FROM tickonce_records) ON DUPLICATE KEY UPDATE version = 'created';

CREATE TABLE IF NOT EXISTS tickonce_history (
    namespace VARBINARY(400) NOT NULL,
    job       VARBINARY(255) NOT NULL,
    status    VARBINARY(64) NOT NULL,
    at        BIGINT NOT NULL,
    seq       BIGINT NOT NULL,
    `key`     VARBINARY(1200) NOT NULL,
    tick      BIGINT NOT NULL,
    body      MEDIUMTEXT NOT NULL,
    PRIMARY KEY (namespace, job, status, at, seq),
    KEY by_status (namespace, status, at, seq)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

-- The operations that must not be applied again.
CREATE TABLE IF NOT EXISTS tickonce_receipts (
    namespace  VARBINARY(400) NOT NULL,
    op         VARBINARY(64) NOT NULL,
    expires_at BIGINT NOT NULL,
    tries      INT NOT NULL DEFAULT 1,
    applied    MEDIUMBLOB,                 -- 1 or 0 for each change of a commit, unless all were applied
    PRIMARY KEY (namespace, op),
    KEY by_expiry (expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- `version` is the oldest format that may still write to the store.
CREATE TABLE IF NOT EXISTS tickonce_format (version INT PRIMARY KEY) ENGINE = InnoDB;

INSERT INTO tickonce_format VALUES ($format) ON DUPLICATE KEY UPDATE version = version;
