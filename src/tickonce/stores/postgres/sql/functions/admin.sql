CREATE OR REPLACE FUNCTION tickonce_purge(_namespace text, _job text, _limit bigint) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _records tid[];
    _rows tid[];
BEGIN
    IF _job IS NULL THEN
        _records := ARRAY(
            SELECT r.ctid FROM (
                SELECT job_id, key FROM (
                    SELECT job_id, job, key FROM tickonce_records
                    WHERE namespace_id = tickonce_id(_namespace) ORDER BY lane_id, wake LIMIT _limit
                ) batch ORDER BY job, key
            ) id, LATERAL (SELECT ctid FROM tickonce_records WHERE job_id = id.job_id AND key = id.key FOR UPDATE) r
        );
    ELSE
        _records := ARRAY(
            SELECT ctid FROM tickonce_records
            WHERE job_id = tickonce_job_id(_namespace, _job) ORDER BY key LIMIT _limit FOR UPDATE
        );
    END IF;
    _rows := ARRAY(
        SELECT h.ctid FROM tickonce_series(_namespace, _job) s, LATERAL (
            SELECT ctid FROM tickonce_history
            WHERE namespace_id = tickonce_id(_namespace) AND job_id = s.job_id AND status_id = s.status_id
            ORDER BY at, seq LIMIT _limit FOR UPDATE
        ) h LIMIT _limit - cardinality(_records)
    );
    DELETE FROM tickonce_records WHERE ctid = ANY (_records);
    DELETE FROM tickonce_history WHERE ctid = ANY (_rows);
    RETURN to_json(cardinality(_records) + cardinality(_rows));
END $$;

-- Counts the dead rows at the heads of all namespaces' lanes that no poll has been able to mark as such.
CREATE OR REPLACE FUNCTION tickonce_dead_heads() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _before constant bigint := tickonce_entries_read();
    _count bigint;
BEGIN
    WITH RECURSIVE heads AS (
        (SELECT namespace_id, lane_id FROM tickonce_records ORDER BY namespace_id, lane_id, wake LIMIT 1)
        UNION ALL
        SELECT r.* FROM heads, LATERAL (
            SELECT namespace_id, lane_id FROM tickonce_records
            WHERE (namespace_id, lane_id) > (heads.namespace_id, heads.lane_id)
            ORDER BY namespace_id, lane_id, wake LIMIT 1
        ) r
    )
    SELECT count(*) INTO _count FROM heads;
    RETURN tickonce_entries_read() - _before - _count;
END $$;

CREATE OR REPLACE FUNCTION tickonce_inspect() RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _sentences text[] := ARRAY(
        SELECT 'PostgreSQL has ' || setting || ' = off, so ' || risk || '. Turn it on.' FROM (VALUES
            ('fsync', 'a power cut can lose or corrupt schedules'),
            ('synchronous_commit', 'a crash of the server can forget the latest claims and run their ticks twice'),
            ('autovacuum', 'the tables will grow and claims will slow down without limit')
        ) risks (setting, risk)
        WHERE current_setting(setting) = 'off'
    );
BEGIN
    -- The first count marks the rows that it can, so the second finds those that a snapshot keeps.
    IF tickonce_dead_heads() >= {many_dead_rows} AND tickonce_dead_heads() >= {many_dead_rows} THEN
        _sentences := _sentences || (
            'An old snapshot keeps PostgreSQL from clearing away finished runs, so claims slow down with each one. End '
            || coalesce((
                SELECT holder FROM (
                    SELECT 'the transaction of the session with pid ' || pid, greatest(age(backend_xmin), age(backend_xid))
                    FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND coalesce(datname = current_database(), true)
                    UNION ALL
                    SELECT 'the prepared transaction ' || quote_literal(gid), age(transaction) FROM pg_prepared_xacts
                    UNION ALL
                    SELECT 'the long query behind the replication slot ' || slot_name, age(xmin) FROM pg_replication_slots
                ) holders (holder, age) WHERE age IS NOT NULL ORDER BY age DESC LIMIT 1
            ), 'the oldest transaction')
            || ', unless it is a backup that will end by itself.'
        );
    END IF;
    RETURN to_json(_sentences);
END $$;
