-- Times are milliseconds since the Unix epoch. The "C" collation orders text by code point.
-- Comparing text in indexes would be a third of the cost of a run, so namespaces, jobs, lanes and statuses are
-- indexed by 64-bit hashes, the `_id` columns. Keys, which come from users, are compared in full.

-- `version` is the oldest format that may still write to the store.
CREATE TABLE IF NOT EXISTS tickonce_format (version integer PRIMARY KEY);

-- Every run leaves dead rows at the head of its lane, so vacuuming goes by their number and not by their share.
CREATE TABLE IF NOT EXISTS tickonce_records (
    job_id       bigint NOT NULL,
    namespace_id bigint NOT NULL,
    lane_id      bigint NOT NULL,
    wake         bigint NOT NULL,                      -- lease_until while it is held, and otherwise due_at
    due_at       bigint NOT NULL,
    token        bigint NOT NULL DEFAULT 0,
    lease_until  bigint NOT NULL DEFAULT 0,
    claimed_at   bigint NOT NULL DEFAULT 0,
    claim_place  integer NOT NULL DEFAULT 0,           -- its place in the answer to its latest claim
    key          text COLLATE "C" NOT NULL,
    version      text COLLATE "C" NOT NULL,
    claim_op     text COLLATE "C" NOT NULL DEFAULT '', -- the op of its latest claim
    namespace    text COLLATE "C" NOT NULL,
    job          text COLLATE "C" NOT NULL,
    lane         text COLLATE "C" NOT NULL,
    mark         text COLLATE "C" NOT NULL DEFAULT '',
    body         text NOT NULL,
    PRIMARY KEY (job_id, key)
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 1,
    vacuum_index_cleanup = true, vacuum_truncate = false
);

CREATE INDEX IF NOT EXISTS tickonce_records_wake ON tickonce_records (namespace_id, lane_id, wake);

-- A query that has a better index says `lease_until <> 0`, so that the planner cannot choose this one.
CREATE INDEX IF NOT EXISTS tickonce_records_held ON tickonce_records (namespace_id, lease_until) WHERE lease_until > 0;

CREATE TABLE IF NOT EXISTS tickonce_history (
    namespace_id bigint NOT NULL,
    job_id       bigint NOT NULL,
    status_id    bigint NOT NULL,
    at           bigint NOT NULL,
    seq          bigint NOT NULL,
    tick         bigint NOT NULL,
    key          text COLLATE "C" NOT NULL,
    namespace    text COLLATE "C" NOT NULL,
    job          text COLLATE "C" NOT NULL,
    status       text COLLATE "C" NOT NULL,
    body         text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- A table without a primary key refuses deletes once it is published for logical replication.
ALTER TABLE tickonce_history REPLICA IDENTITY FULL;

-- One index serves every read, since each further one would slow every run. The last two columns let a search for
-- a key or a tick pass over other rows without visiting the table.
CREATE INDEX IF NOT EXISTS tickonce_history_series
ON tickonce_history (namespace_id, job_id, status_id, at, seq, tick, hashtext(key));

-- The operations that must not be applied again.
CREATE TABLE IF NOT EXISTS tickonce_receipts (
    expires_at bigint NOT NULL,
    namespace  text COLLATE "C" NOT NULL,
    op         text COLLATE "C" NOT NULL,
    conflicts  jsonb NOT NULL DEFAULT '[]',           -- the [job, key] of each change that was not applied
    PRIMARY KEY (namespace, op)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

CREATE INDEX IF NOT EXISTS tickonce_receipts_expiry ON tickonce_receipts (expires_at);
