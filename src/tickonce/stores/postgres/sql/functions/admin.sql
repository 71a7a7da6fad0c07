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

CREATE OR REPLACE FUNCTION tickonce_inspect() RETURNS json LANGUAGE sql STABLE AS $$
    SELECT to_json(ARRAY(
        SELECT 'PostgreSQL has ' || setting || ' = off, so ' || risk || '. Turn it on.' FROM (VALUES
            ('fsync', 'a power cut can lose or corrupt schedules'),
            ('synchronous_commit', 'a crash of the server can forget the latest claims and run their ticks twice'),
            ('autovacuum', 'the tables will grow and claims will slow down without limit')
        ) risks (setting, risk)
        WHERE current_setting(setting) = 'off'
    ))
$$;
