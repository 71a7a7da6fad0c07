CREATE OR REPLACE FUNCTION tickonce_microseconds() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;

CREATE OR REPLACE FUNCTION tickonce_now() RETURNS bigint LANGUAGE sql AS $$
    SELECT tickonce_microseconds() / 1000
$$;

CREATE OR REPLACE FUNCTION tickonce_id(_name text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(_name COLLATE "C", 0)
$$;

CREATE OR REPLACE FUNCTION tickonce_job_id(_namespace text, _job text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(_job COLLATE "C", tickonce_id(_namespace))
$$;

CREATE OR REPLACE FUNCTION tickonce_record_json(r tickonce_records) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_array(
        r.job, r.key, r.version, r.lane, r.due_at, r.body, r.token, r.lease_until, r.claimed_at, r.mark
    )
$$;

CREATE OR REPLACE FUNCTION tickonce_control(_namespace text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((
        SELECT version FROM tickonce_records
        WHERE job_id = tickonce_job_id(_namespace, {control_job}) AND key = {control_key}
    ), '');
END $$;

-- Channels are shared by the whole database, and their names are short.
CREATE OR REPLACE FUNCTION tickonce_channel(_namespace text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'tickonce_' || to_hex(tickonce_id(current_schema() || '.' || _namespace))
$$;

-- Says whether this is the op's first receipt. If another session is writing the same one, this waits for its end.
CREATE OR REPLACE FUNCTION tickonce_issue_receipt(_namespace text, _op text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _now constant bigint := tickonce_now();
    _first boolean;
BEGIN
    INSERT INTO tickonce_receipts (namespace, op, expires_at) VALUES (_namespace, _op, _now + {replay_window})
    ON CONFLICT DO NOTHING;
    _first := FOUND;
    IF hashtext(_op) & 31 = 0 THEN  -- one op in 32 clears up after the others
        DELETE FROM tickonce_receipts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tickonce_receipts WHERE expires_at < _now
            ORDER BY expires_at LIMIT 1000 FOR UPDATE SKIP LOCKED
        ));
    END IF;
    RETURN _first;
END $$;
