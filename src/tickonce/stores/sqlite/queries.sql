-- A batch goes in as one JSON parameter and comes out as one JSON value. Python gives up the GIL for every row that
-- it steps through, and a busy app can take milliseconds to hand it back, all with the database locked.
--
-- For the same reason each write is one statement, which takes the lock, commits and lets go without the GIL. A handler
-- that holds the GIL would otherwise stop every process on the file. Such a block has several steps, and `Session.call`
-- makes it the body of a temporary trigger. It keeps what it works out in the one row of tickonce_call.
--
-- $name stands for a constant or an earlier block. CROSS JOIN and INDEXED BY pin the plan.

-- name: now
CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)

-- name: records
json_group_array(json_array(r.job, r.key, r.version, r.lane, r.due_at, r.body, r.token, r.lease_until, r.claimed_at, r.mark))

-- name: rows
json_group_array(json_array(h.job, h.key, h.status, h.at, h.seq, h.tick, h.body))

-- name: named_record
tickonce_records AS r INDEXED BY tickonce_records_by_key
ON r.namespace = :namespace AND r.job = json_extract(item.value, '$[0]') AND r.key = json_extract(item.value, '$[1]')

-- name: queue
tickonce_records INDEXED BY tickonce_records_by_wake WHERE namespace = :namespace

-- name: ranges
tickonce_history INDEXED BY tickonce_history_by_status WHERE namespace = :namespace

-- name: control
coalesce((SELECT version FROM tickonce_records WHERE namespace = :namespace AND job = :job AND key = :key), '')

-- name: has_table
SELECT count(*) FROM sqlite_master WHERE name = :table

-- name: is_set_up
SELECT count(*) = 5 FROM sqlite_master
WHERE name IN ('tickonce_records', 'tickonce_history', 'tickonce_commits', 'tickonce_meta', 'tickonce_installed')

-- name: schema_version
PRAGMA schema_version

-- name: statistics
sqlite_stat1 WHERE tbl IN ('tickonce_records', 'tickonce_history', 'tickonce_commits')

-- name: has_statistics
SELECT count(*) FROM $statistics

-- name: drop_statistics
DELETE FROM $statistics

-- name: format
SELECT format FROM tickonce_meta

-- name: file
SELECT file FROM pragma_database_list WHERE name = 'main'

-- name: post
INSERT INTO tickonce_records (namespace, version, job, key, lane, due_at, wake, body)
VALUES (:namespace, :op, :inbox, substr('00' || $now, -15) || :op, :inbox, $now, $now, :body)

-- name: hint_post
INSERT INTO tickonce_commits (namespace, op, at, hints, refused) VALUES (:namespace, :op, $now, json_object(:inbox, 0), '[]')

-- name: time
SELECT $now

-- name: check_format
SELECT RAISE(ABORT, 'newer format') FROM tickonce_meta WHERE format > $release_format

-- name: begin
$check_format;
UPDATE tickonce_call SET now = $now, answer = NULL

-- name: started
(SELECT now FROM tickonce_call)

-- name: own
tickonce_records INDEXED BY tickonce_records_held WHERE namespace = :namespace AND holder = :op

-- name: take
-- One lane of a claim, since a LIMIT cannot vary within a statement.
UPDATE tickonce_records
SET version = :op, holder = :op, token = :token, woke = wake, wake = :until, lease_until = :until,
    claimed_at = iif(holder IS NULL, :now, claimed_at),
    mark = iif(holder IS NULL, :mark, mark)
WHERE id IN (SELECT id FROM $queue AND lane = :lane AND wake <= :now ORDER BY wake LIMIT :most);

-- name: claim
$begin;
UPDATE tickonce_records SET wake = $started + :lease, lease_until = $started + :lease
WHERE id IN (SELECT id FROM $own AND :replay);
INSERT INTO tickonce_take_call (namespace, op, token, now, until, lane, most, mark)
SELECT :namespace, :op, max(token + 1, now * 1000), now, now + :lease,
       json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]')
FROM tickonce_meta, tickonce_call, json_each(:wants)
WHERE $control = :control AND NOT EXISTS (SELECT 1 FROM $own);
UPDATE tickonce_meta SET token = (SELECT token FROM $own) WHERE token < (SELECT token FROM $own);
UPDATE tickonce_call SET answer = json_array(
    now,
    $control,
    (SELECT $records FROM (SELECT * FROM $own ORDER BY woke, id) AS r),
    (
        SELECT json_group_object(want.lane, (
            SELECT wake FROM $queue AND lane = want.lane AND holder IS NOT :op ORDER BY wake LIMIT 1
        ))
        FROM (SELECT json_extract(value, '$[0]') AS lane FROM json_each(:wants)) AS want
    )
);

-- name: refused_before
SELECT coalesce((SELECT refused FROM tickonce_commits WHERE namespace = :namespace AND op = :op ORDER BY id DESC), 'null')

-- name: if_accepted
CROSS JOIN tickonce_accepted AS a ON a.place = json_extract(item.value, '$[0]')

-- name: refused
json_each(:expected) AS item WHERE item.key NOT IN (SELECT place FROM tickonce_accepted)

-- name: gives_way
(:yields_to IS NOT NULL AND EXISTS (
    SELECT 1 FROM tickonce_records INDEXED BY tickonce_records_by_key WHERE namespace = :namespace AND job = :yields_to
))

-- name: tidy
DELETE FROM tickonce_commits WHERE id < (SELECT id FROM tickonce_commits WHERE at >= $now - :window ORDER BY id LIMIT 1)

-- name: commit
-- `expected` has [job, key, version, whether it deletes] for each change. The other lists start with a place in it.
$begin;
DELETE FROM tickonce_accepted;
INSERT INTO tickonce_accepted
SELECT item.key, r.id FROM json_each(:expected) AS item LEFT JOIN $named_record
WHERE coalesce(r.version, '') = json_extract(item.value, '$[2]') AND (r.id OR NOT json_extract(item.value, '$[3]'))
    AND NOT $gives_way;
UPDATE tickonce_call SET answer = iif(
    (SELECT count(*) FROM tickonce_accepted) = :count,
    '[]',
    (SELECT json_group_array(json_array(json_extract(value, '$[0]'), json_extract(value, '$[1]'))) FROM $refused)
);
DELETE FROM tickonce_accepted WHERE :together AND (SELECT answer FROM tickonce_call) != '[]';
DELETE FROM tickonce_records
WHERE id IN (SELECT record FROM json_each(:deletes) AS item CROSS JOIN tickonce_accepted ON place = item.value);
UPDATE tickonce_records
SET version = :op, lane = edit.lane, due_at = edit.due_at, body = edit.body,
    wake = iif(edit.releases OR holder IS NULL, edit.due_at, lease_until),
    holder = iif(edit.releases, NULL, holder),
    lease_until = iif(edit.releases, 0, lease_until),
    claimed_at = iif(edit.releases, 0, claimed_at),
    mark = iif(edit.releases, '', mark)
FROM (
    SELECT a.record, json_extract(value, '$[1]') AS lane, json_extract(value, '$[2]') AS due_at,
           json_extract(value, '$[3]') AS releases, json_extract(value, '$[4]') AS body
    FROM json_each(:updates) AS item $if_accepted
    LIMIT -1
) AS edit
WHERE tickonce_records.id = edit.record;
INSERT OR IGNORE INTO tickonce_records (namespace, version, job, key, lane, due_at, wake, body)
SELECT :namespace, :op, json_extract(value, '$[1]'), json_extract(value, '$[2]'), json_extract(value, '$[3]'),
       json_extract(value, '$[4]'), json_extract(value, '$[4]'), json_extract(value, '$[5]')
FROM json_each(:creates) AS item $if_accepted;
INSERT INTO tickonce_history (namespace, job, key, status, at, seq, tick, body)
SELECT :namespace, json_extract(value, '$[1]'), json_extract(value, '$[2]'), json_extract(value, '$[3]'),
       json_extract(value, '$[4]'), json_extract(value, '$[5]'), json_extract(value, '$[6]'), json_extract(value, '$[7]')
FROM json_each(:rows) AS item $if_accepted;
INSERT INTO tickonce_commits (namespace, op, at, hints, refused)
SELECT :namespace, :op, now, nullif((
    SELECT json_group_object(key, value) FROM json_each(:wakes) WHERE value <= now + :horizon
), '{}'), answer
FROM tickonce_call WHERE EXISTS (SELECT 1 FROM tickonce_accepted);
$tidy AND EXISTS (SELECT 1 FROM tickonce_accepted);
UPDATE tickonce_call SET answer = json_array(now, json(answer), (
    SELECT $records FROM json_each(answer) AS item CROSS JOIN $named_record
), $gives_way);

-- name: last_commit
SELECT coalesce(max(id), 0) FROM tickonce_commits

-- name: hints
SELECT json_array(($last_commit), json_group_array(json(hints)))
FROM tickonce_commits WHERE id > :after AND namespace = :namespace AND hints IS NOT NULL

-- name: still_held
$named_record AND r.holder IS NOT NULL AND r.token = json_extract(item.value, '$[2]')

-- name: renew
$begin;
UPDATE tickonce_records SET wake = $started + :lease, lease_until = $started + :lease
WHERE id IN (SELECT r.id FROM json_each(:leases) AS item CROSS JOIN $still_held);
UPDATE tickonce_call SET answer = (
    SELECT json_group_array(item.key) FROM json_each(:leases) AS item LEFT JOIN $still_held WHERE r.id IS NULL
);

-- name: lanes
WITH RECURSIVE lanes (name) AS (
    SELECT min(lane) FROM $queue
    UNION ALL
    SELECT (SELECT min(lane) FROM $queue AND lane > name) FROM lanes WHERE name IS NOT NULL
)
SELECT json_array($now, $control, json_group_object(name, (SELECT min(wake) FROM $queue AND lane = name)))
FROM lanes WHERE name IS NOT NULL

-- name: read
SELECT $records FROM json_each(:ids) AS item CROSS JOIN $named_record

-- name: scan
-- No UTF-8 text holds the byte FF, so it ends the prefix's range.
SELECT $records FROM (
    SELECT * FROM tickonce_records INDEXED BY tickonce_records_by_key
    WHERE namespace = :namespace AND job = :job AND key >= :start AND key < :prefix || x'FF' AND key IS NOT :after
    ORDER BY key LIMIT :limit
) AS r

-- name: held
SELECT $records FROM (
    SELECT * FROM tickonce_records INDEXED BY tickonce_records_held
    WHERE namespace = :namespace AND holder IS NOT NULL AND (:job IS NULL OR job = :job) LIMIT :limit
) AS r

-- name: peek
SELECT $records
FROM json_each(:lanes) AS want
CROSS JOIN json_each((
    SELECT json_group_array(id) FROM (SELECT id FROM $queue AND lane = want.value ORDER BY wake LIMIT :limit)
)) AS picked
CROSS JOIN tickonce_records AS r ON r.id = picked.value

-- name: count
SELECT json_group_object(
    want.key, (SELECT count(*) FROM (SELECT 1 FROM $queue AND lane = want.key AND wake <= want.value LIMIT :limit))
)
FROM json_each(:lanes) AS want

-- name: matches
at >= :since AND (:key IS NULL OR key = :key) AND (:tick IS NULL OR tick = :tick)

-- name: history
-- Skips from job to job and from status to status, then merges those ranges: ORDER BY makes the recursion a heap.
WITH RECURSIVE
    jobs (name) AS (
        SELECT coalesce(:job, (SELECT min(job) FROM $ranges))
        UNION ALL
        SELECT (SELECT min(job) FROM $ranges AND job > name) FROM jobs WHERE name IS NOT NULL AND :job IS NULL
    ),
    kinds (name, kind) AS (
        SELECT name, (SELECT min(status) FROM $ranges AND job = name) FROM jobs
        UNION ALL
        SELECT name, (SELECT min(status) FROM $ranges AND job = name AND status > kind) FROM kinds WHERE kind IS NOT NULL
    ),
    merged (id, job, status, at, seq) AS (
        SELECT h.id, h.job, h.status, h.at, h.seq FROM kinds CROSS JOIN tickonce_history AS h ON h.id = (
            SELECT id FROM $ranges AND job = name AND status = kind AND (at, seq) < (:at, :seq) AND $matches
            ORDER BY at DESC, seq DESC LIMIT 1
        )
        WHERE :statuses IS NULL OR kind IN (SELECT value FROM json_each(:statuses))
        UNION ALL
        SELECT h.id, h.job, h.status, h.at, h.seq FROM merged AS m CROSS JOIN tickonce_history AS h ON h.id = (
            SELECT id FROM $ranges AND job = m.job AND status = m.status AND (at, seq) < (+m.at, +m.seq) AND $matches
            ORDER BY at DESC, seq DESC LIMIT 1
        )
        ORDER BY 4 DESC, 5 DESC LIMIT :limit
    )
SELECT $rows FROM merged CROSS JOIN tickonce_history AS h ON h.id = merged.id

-- name: history_of_one_range
-- One job and one status need no merge, which would cost a search of the index for each row.
SELECT $rows FROM (
    SELECT * FROM $ranges AND job = :job AND status = :status AND (at, seq) < (:at, :seq) AND $matches
    ORDER BY at DESC, seq DESC LIMIT :limit
) AS h

-- name: latest
SELECT $rows
FROM json_each(:jobs) AS wanted
CROSS JOIN json_each((
    SELECT json_group_array(id) FROM (
        SELECT id FROM $ranges AND job = wanted.value AND status IN (SELECT value FROM json_each(:statuses))
        ORDER BY at DESC, seq DESC LIMIT :limit
    )
)) AS picked
CROSS JOIN tickonce_history AS h ON h.id = picked.value

-- name: first_surplus
SELECT coalesce(
    (SELECT json_array(at, seq) FROM (
        SELECT at, seq FROM $ranges AND job = :job AND status = :status ORDER BY at DESC, seq DESC LIMIT 1 OFFSET :keep
    )),
    'null'
)

-- name: oldest
SELECT json_array(json_group_array(id), coalesce(max(at), 0)) FROM (
    SELECT id, at FROM $ranges AND job = :job AND status = :status AND (at, seq) <= (:at, :seq)
    ORDER BY at, seq LIMIT :limit
)

-- name: delete_rows
DELETE FROM tickonce_history WHERE id IN (
    SELECT tickonce_history.id FROM json_each(:rows) AS item CROSS JOIN $ranges AND job = :job AND status = :status
    AND at = json_extract(item.value, '$[0]') AND seq = json_extract(item.value, '$[1]')
)

-- name: delete_oldest
-- The row's time is checked too, since an id may have been used again since it was read.
DELETE FROM tickonce_history WHERE id IN (SELECT value FROM json_each(:items)) AND at <= :newest AND job = :job

-- name: of_jobs
job BETWEEN coalesce(:job, '') AND coalesce(:job, '' || x'FF')

-- name: purge_records
DELETE FROM tickonce_records WHERE id IN (
    SELECT id FROM tickonce_records INDEXED BY tickonce_records_by_key WHERE namespace = :namespace AND $of_jobs LIMIT :limit
)

-- name: purge_rows
DELETE FROM tickonce_history WHERE id IN (SELECT id FROM $ranges AND $of_jobs LIMIT :limit)
