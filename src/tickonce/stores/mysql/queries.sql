-- A transaction is sent whole, from START to COMMIT, as one request. The server runs it to the end without the client,
-- so a worker that is frozen by the GIL, stopped or cut off holds no lock. For the same reason rows are returned only
-- after the COMMIT, and what a step decides is kept in @variables.
--
-- $name stands for a constant or an earlier block. FORCE INDEX and STRAIGHT_JOIN pin the plan: a scan would wait for
-- rows that it has no business with, such as a request in the app's open transaction.

-- name: microseconds
TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))

-- name: now
($microseconds DIV 1000)

-- name: is_read_only
-- An administrator may write to a replica, so the server would not always refuse. MariaDB 12 gives 'OFF' for 0.
(CONCAT(@@read_only) NOT IN ('0', 'OFF') OR @@innodb_read_only)

-- name: facts
SHOW VARIABLES WHERE variable_name LIKE 'replicate%' OR variable_name IN ('server_id', 'gtid_current_pos')
    OR variable_name IN ('wsrep_on', 'group_replication_group_name', 'group_replication_single_primary_mode');
SHOW GLOBAL STATUS LIKE 'Slave%'

-- name: settings
SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,NO_ENGINE_SUBSTITUTION', wait_timeout = 3600,
    innodb_lock_wait_timeout = 5, lock_wait_timeout = 5, group_concat_max_len = 16000000, completion_type = 0,
    sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = 2147483647;
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET @is_our_session = TRUE;
SELECT VERSION(), DATABASE(), @@max_allowed_packet, $is_read_only;
$facts

-- name: galera_settings
-- When another node wins a conflict, Galera rolls the transaction back. By default it then tries the failed statement
-- again and goes on with the request, which would report a claim that was never stored. And by default a read does not
-- wait for what other nodes have committed.
SET SESSION wsrep_retry_autocommit = 0, wsrep_sync_wait = 1

-- name: creation
tickonce_records WHERE namespace = '' AND job = '$created' AND `key` = ''

-- name: created_at
SELECT COALESCE(MAX(due_at), 0) FROM $creation

-- name: guard
-- It starts every request. Only stored programs can raise an error on a condition, so it fails by finding a second row.
-- It also clears what the session's last request has left.
SELECT '', 0, FALSE INTO @wakes, @count, @gives_way FROM (
    SELECT 1 AS one
    UNION ALL SELECT 1 FROM tickonce_format WHERE version > $format
    UNION ALL SELECT 1 FROM $creation AND due_at > :created_at
    UNION ALL SELECT 1 FROM DUAL WHERE $is_read_only OR @is_our_session IS NULL
) AS objections

-- name: objections
SELECT MAX(version), $is_read_only FROM tickonce_format

-- name: has_table
SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = :table

-- name: use_every_table
SELECT DATABASE(), COUNT(*) FROM tickonce_records, tickonce_history, tickonce_receipts WHERE FALSE

-- name: drop_view
-- Release 0.2.0 made it. A user who may only read tables cannot dump a view, and only its definer can restore it.
DROP VIEW IF EXISTS tickonce_installed

-- name: insert
INSERT INTO tickonce_records (namespace, version, job, `key`, lane, due_at, wake, holder, mark, `body`)

-- name: mark_room
-- Enough bytes for a worker's name and a few options. A longer mark is only slower to write.
160

-- name: note_loss
$insert VALUES ('', 'lost', :loss, '', :loss, $now, $now, '', '', '') ON DUPLICATE KEY UPDATE due_at = due_at

-- name: post
-- The app's connection may have any character set and escaping, so text comes in hexadecimal. Under MariaDB's
-- other modes, `body` is a keyword and '' is NULL.
$insert VALUES (
    UNHEX(:namespace), :op, :inbox, CONCAT(LPAD($now, 15, '0'), :op), :inbox, $now, $now, X'', X'',
    CONVERT(UNHEX(:body) USING utf8mb4)
)

-- name: durability
-- MariaDB's 3 syncs more often than 1 does.
SELECT IF(@@innodb_flush_log_at_trx_commit = 3, 1, @@innodb_flush_log_at_trx_commit), IF(@@log_bin, @@sync_binlog, 1)

-- name: time
SELECT $now

-- name: begin
-- An error ends the request and leaves its transaction open. If the client is in no state to roll back, the server
-- drops the session a second later. The receipt makes a replay wait for an original that is still running.
-- A request that gives way leaves no receipt and does nothing, so that another may use its op.
-- No write may depend on ROW_COUNT(): it is -1 after a reply that found the client gone, and the request goes on.
SET wait_timeout = 1;
START TRANSACTION;
INSERT INTO tickonce_receipts (namespace, op, expires_at)
SELECT :namespace, :op, $now + $replay_window FROM DUAL WHERE NOT @gives_way
ON DUPLICATE KEY UPDATE tries = tries + 1;
SELECT NOT @gives_way AND (SELECT tries FROM tickonce_receipts WHERE namespace = :namespace AND op = :op) = 1,
    @gives_way, $microseconds, $now
INTO @is_first, @gave_way, @token, @now

-- name: end
COMMIT;
SET wait_timeout = 3600

-- name: roll_back
ROLLBACK;
SET wait_timeout = 3600

-- name: expire_receipts
-- It comes before the transaction. A deadlock sends the whole request again, which is right only if nothing has committed.
SET @expired = $now;
DELETE FROM tickonce_receipts WHERE expires_at < @expired ORDER BY expires_at LIMIT 1000

-- name: record
-- PyMySQL decodes each column in Python, so one JSON value is quicker to read.
JSON_ARRAY(
    CONVERT(r.job USING utf8mb4), CONVERT(r.`key` USING utf8mb4), CONVERT(r.version USING utf8mb4),
    CONVERT(r.lane USING utf8mb4), r.due_at, r.body, r.token, r.lease_until, r.claimed_at,
    CONVERT(IF(r.is_leased, TRIM(TRAILING X'00' FROM r.mark), '') USING utf8mb4)
)

-- name: id
job VARBINARY(255) PATH '$[0]', `key` VARBINARY(1200) PATH '$[1]'

-- name: named_record
tickonce_records AS r FORCE INDEX (PRIMARY) ON r.namespace = :namespace AND r.job = item.job AND r.`key` = item.`key`

-- name: queues
tickonce_records AS r FORCE INDEX (by_wake) WHERE namespace = :namespace

-- name: queue
$queues AND is_leased = :is_leased AND lane = :lane

-- name: control
COALESCE((SELECT version FROM tickonce_records WHERE namespace = :namespace AND job = '$control_job' AND `key` = '$control_key'), '')

-- name: begin_claim
-- An original that arrives after its replay finds that one's receipt, and claims nothing.
$begin;
SELECT $control INTO @control;
SET @may_claim = @control = :control AND (@is_first OR :replay)

-- name: is_woken
lane = :lane AND wake <= @now AND @may_claim ORDER BY wake LIMIT :limit FOR UPDATE SKIP LOCKED

-- name: woken
SELECT job AS its_job, `key` AS its_key, :nth AS nth FROM $queues AND is_leased = 0 AND $is_woken

-- name: woken_with_leased
SELECT job AS its_job, `key` AS its_key, :nth AS nth FROM (
    (SELECT job, `key`, wake FROM $queues AND is_leased = 0 AND $is_woken)
    UNION ALL (SELECT job, `key`, wake FROM $queues AND is_leased = 1 AND $is_woken)
) AS woken ORDER BY wake LIMIT :limit

-- name: take
-- Each record exists and is locked, so this only updates. It takes a third less time than an UPDATE with a join, and
-- its assignments run in order. Marks stay out of the union, whose temporary table a long one would put on disk.
$insert SELECT :namespace, '', its_job, its_key, '', 0, 0, '', ELT(item.nth, :marks), '' FROM (:union) AS item
ON DUPLICATE KEY UPDATE
    mark = IF(is_leased, mark, RPAD(VALUES(mark), GREATEST(LENGTH(VALUES(mark)), $mark_room), X'00')),
    claimed_at = IF(is_leased, claimed_at, @now), woke = wake, is_leased = 1, version = :op, holder = :op,
    token = GREATEST(token + 1, @token), lease_until = @now + :lease, wake = @now + :lease;
SET @count = @count + ROW_COUNT() DIV 2

-- name: next_wake
SELECT :place AS place, wake FROM $queue AND NOT (:is_leased AND holder = :op) ORDER BY wake LIMIT 1

-- name: note_wakes
-- The usual claim notes the leases before it begins, and so gives way if one has run out.
SELECT CONCAT_WS(' ', @wakes, GROUP_CONCAT(place, ' ', wake SEPARATOR ' ')), @gives_way OR (MIN(wake) <= $now) IS TRUE
INTO @wakes, @gives_way FROM (:union) AS heads

-- name: gather
-- It finds the claimed records by their lanes, and so leaves out any that has been edited since the COMMIT.
$end;
SELECT @now, @control, @wakes, @gave_way, @count;
SELECT $record FROM JSON_TABLE(:lanes, '$[*]' COLUMNS (lane VARBINARY(255) PATH '$')) AS item
STRAIGHT_JOIN $queues AND r.is_leased = 1 AND r.lane = item.lane AND r.wake = @now + :lease AND r.version = :op

-- name: own
$queues AND is_leased = 1 AND holder = :op

-- name: own_leases
SELECT job, `key`, token FROM $own

-- name: own_records
SELECT $record, woke FROM $own

-- name: end_claim
$end;
SELECT @now, @control, @wakes;
$own_records

-- name: leases
JSON_TABLE(:leases, '$[*]' COLUMNS ($id, token BIGINT PATH '$[2]')) AS item

-- name: still_leased
$named_record AND r.token = item.token AND r.is_leased

-- name: extend_to
-- An UPDATE with a join would make a temporary table on disk. The lock keeps each record there, so this only updates.
$insert SELECT :namespace, '', item.job, item.`key`, '', 0, 0, '', '', ''
FROM $leases STRAIGHT_JOIN $still_leased FOR UPDATE /*!80000 OF r */
ON DUPLICATE KEY UPDATE tickonce_records.lease_until =

-- name: reclaim
$extend_to @now + :lease, tickonce_records.wake = @now + :lease

-- name: renew
$extend_to $now + :lease, tickonce_records.wake = $now + :lease;
SELECT item.job, item.`key` FROM $leases LEFT JOIN $still_leased WHERE r.job IS NULL

-- name: unless_posted
SELECT COUNT(*) INTO @gives_way FROM (
    SELECT 1 FROM tickonce_records FORCE INDEX (PRIMARY) WHERE namespace = :namespace AND job = :inbox LIMIT 1
) AS requests

-- name: writes
-- `place` numbers a commit's changes from 1, and ties spawn and rows to theirs. Bodies travel beside the JSON, since
-- MariaDB puts a temporary table on disk if it has a TEXT column.
JSON_TABLE(:items, '$[*]' COLUMNS (
    $id, place INT PATH '$[2]', lane VARBINARY(255) PATH '$[3]', due_at BIGINT PATH '$[4]', releases INT PATH '$[5]',
    nth FOR ORDINALITY
)) AS item

-- name: ids
JSON_TABLE(:items, '$[*]' COLUMNS ($id, place INT PATH '$[2]')) AS item

-- name: is_applied
SUBSTRING(@applied, item.place, 1) = '1'

-- name: insert_writes
$insert
SELECT :namespace, :op, item.job, item.`key`, item.lane, item.due_at, item.due_at, :op, REPEAT(X'00', $mark_room),
    ELT(item.nth, :bodies)
FROM $writes

-- name: unless_it_exists
ON DUPLICATE KEY UPDATE token = token

-- name: create
-- Nothing can lock a record that is missing, so it is inserted first. It then has the op as its version if it is new.
$insert_writes WHERE @is_first $unless_it_exists

-- name: decide
-- MySQL needs the OF beside a JSON_TABLE. MariaDB has none, and skips the comment.
SELECT CAST(GROUP_CONCAT(IF(@is_first AND r.version = item.version, '1', '0') ORDER BY item.place SEPARATOR '') AS BINARY)
INTO @applied
FROM JSON_TABLE(:items, '$[*]' COLUMNS ($id, version VARBINARY(64) PATH '$[2]', place FOR ORDINALITY)) AS item
LEFT JOIN $named_record FOR UPDATE /*!80000 OF r */

-- name: all_or_nothing
DELETE r FROM $ids STRAIGHT_JOIN $named_record WHERE LOCATE('0', @applied) AND $is_applied;
SET @applied = IF(LOCATE('0', @applied), REPLACE(@applied, '1', '0'), @applied)

-- name: update
-- As in `take`, each record exists and is locked. An UPDATE with a join would pass the bodies through a table on disk.
$insert_writes WHERE $is_applied
ON DUPLICATE KEY UPDATE
    version = :op, tickonce_records.lane = item.lane, tickonce_records.due_at = item.due_at, body = VALUES(body),
    wake = IF(item.releases OR NOT is_leased, item.due_at, lease_until),
    is_leased = IF(item.releases, 0, is_leased),
    lease_until = IF(item.releases, 0, lease_until),
    claimed_at = IF(item.releases, 0, claimed_at)

-- name: delete
DELETE r FROM $ids STRAIGHT_JOIN $named_record WHERE $is_applied

-- name: spawn
$insert_writes WHERE $is_applied $unless_it_exists

-- name: log
INSERT INTO tickonce_history (namespace, job, `key`, status, at, seq, tick, body)
SELECT :namespace, item.job, item.`key`, item.status, item.at, item.seq, item.tick, ELT(item.nth, :bodies)
FROM JSON_TABLE(:items, '$[*]' COLUMNS (
    $id, place INT PATH '$[2]', status VARBINARY(64) PATH '$[3]', at BIGINT PATH '$[4]', seq BIGINT PATH '$[5]',
    tick BIGINT PATH '$[6]', nth FOR ORDINALITY
)) AS item
WHERE $is_applied ON DUPLICATE KEY UPDATE tick = tickonce_history.tick

-- name: end_commit
UPDATE tickonce_receipts SET applied = @applied
WHERE namespace = :namespace AND op = :op AND @is_first AND LOCATE('0', @applied);
SELECT applied INTO @applied FROM tickonce_receipts WHERE namespace = :namespace AND op = :op;
$end;
SELECT $now, @applied, @gave_way

-- name: lanes
-- The server reads one index entry for each stretch of a lane: a loose index scan.
SELECT $now, $control;
SELECT lane, MIN(wake) FROM $queues GROUP BY namespace, is_leased, lane

-- name: read
SELECT $record FROM $ids STRAIGHT_JOIN $named_record

-- name: scan
-- No UTF-8 text holds the byte FF, so it ends the prefix's range.
SELECT $record FROM tickonce_records AS r FORCE INDEX (PRIMARY)
WHERE namespace = :namespace AND job = :job AND `key` >= :first AND `key` < CONCAT(CAST(:prefix AS BINARY), X'FF')
ORDER BY `key` LIMIT :limit

-- name: of_job
(:job IS NULL OR job = :job)

-- name: held
SELECT $record FROM $queues AND is_leased = 1 AND $of_job LIMIT :limit

-- name: head
SELECT $record, wake FROM $queue ORDER BY wake LIMIT :limit

-- name: count
SELECT :place, COUNT(*) FROM (SELECT 1 FROM $queue AND wake <= :until ORDER BY wake LIMIT :limit) AS woken

-- name: all
:union

-- name: row
job, `key`, status, at, seq, tick, body

-- name: series
-- The rows of one job and status are one stretch of the table, in time order. Reads merge such stretches.
tickonce_history FORCE INDEX (PRIMARY) WHERE namespace = :namespace AND job = :job AND status = :status

-- name: statuses
SELECT status FROM tickonce_history FORCE INDEX (by_status) WHERE namespace = :namespace GROUP BY namespace, status

-- name: newest
at >= :since AND (at < :at OR at = :at AND seq < :seq) ORDER BY at DESC, seq DESC LIMIT :limit

-- name: rows_of_job
SELECT $row FROM $series AND (:key IS NULL OR `key` = :key) AND (:tick IS NULL OR tick = :tick) AND $newest

-- name: rows_of_all
SELECT $row FROM tickonce_history FORCE INDEX (by_status) WHERE namespace = :namespace AND status = :status AND $newest

-- name: first_surplus
SELECT at, seq FROM $series AND at >= :before ORDER BY at DESC, seq DESC LIMIT 1 OFFSET :keep

-- name: oldest
SELECT job, status, at, seq FROM $series AND (at < :at OR at = :at AND seq <= :seq) ORDER BY at, seq LIMIT :limit

-- name: delete_rows
DELETE h FROM JSON_TABLE(:items, '$[*]' COLUMNS (
    job VARBINARY(255) PATH '$[0]', status VARBINARY(64) PATH '$[1]', at BIGINT PATH '$[2]', seq BIGINT PATH '$[3]'
)) AS item
STRAIGHT_JOIN tickonce_history AS h FORCE INDEX (PRIMARY)
ON h.namespace = :namespace AND h.job = item.job AND h.status = item.status AND h.at = item.at AND h.seq = item.seq;
SELECT ROW_COUNT()

-- name: first_records
SELECT job, `key` FROM tickonce_records FORCE INDEX (PRIMARY) WHERE namespace = :namespace AND $of_job LIMIT :limit

-- name: first_rows
SELECT job, status, at, seq FROM tickonce_history FORCE INDEX (PRIMARY) WHERE namespace = :namespace AND $of_job
LIMIT :limit

-- name: delete_records
DELETE r FROM $ids STRAIGHT_JOIN $named_record
