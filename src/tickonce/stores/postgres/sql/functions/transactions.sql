-- What the app calls on its own connection, inside its own transaction.

CREATE OR REPLACE FUNCTION tickonce_check_database(_database text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_database() <> _database THEN
        RAISE USING MESSAGE = 'tickonce: this connection is to the database ' || current_database()
            || ', and the scheduler''s store is in ' || _database;
    END IF;
END $$;

-- Returns the transaction's id, for `tickonce_still_open`.
CREATE OR REPLACE FUNCTION tickonce_post(_database text, _namespace text, _suffix text, _body text)
RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    _now constant bigint := tickonce_now();
    _key constant text := lpad(_now::text, 15, '0') || _suffix;
BEGIN
    PERFORM tickonce_check_database(_database);
    PERFORM tickonce_create(
        _namespace, _suffix, jsonb_build_array(jsonb_build_array({inbox}, _key, _body, {inbox}, _now, 1)), '{}'
    );
    RETURN txid_current();
END $$;

CREATE OR REPLACE FUNCTION tickonce_still_open(_transactions jsonb) RETURNS json LANGUAGE sql AS $$
    SELECT coalesce(json_agg(id), '[]') FROM jsonb_array_elements(_transactions) id
    WHERE NOT txid_visible_in_snapshot(id::bigint, txid_current_snapshot())
$$;

-- Gives false if the record's version has moved on. An error is what keeps the app's own writes from committing.
CREATE OR REPLACE FUNCTION tickonce_complete(_database text, _request text) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    _asked constant jsonb := _request::jsonb;
    _namespace constant text := _asked ->> 'namespace';
BEGIN
    PERFORM tickonce_check_database(_database);
    PERFORM FROM tickonce_records
    WHERE job_id = tickonce_job_id(_namespace, _asked #>> '{edits,0,0}') AND key = _asked #>> '{edits,0,1}'
        AND token = (_asked -> 'token')::bigint AND lease_until <> 0
    FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'tickonce: the lease is lost';
    END IF;
    PERFORM set_config('idle_in_transaction_session_timeout', _asked ->> 'lease', true);
    RETURN tickonce_apply(_namespace, _asked ->> 'op', _asked -> 'edits', '[]', _asked -> 'spawn', _asked -> 'rows') = '[]';
END $$;

CREATE OR REPLACE FUNCTION tickonce_commit_together(
    _namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb
) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    IF tickonce_issue_receipt(_namespace, _op) AND tickonce_apply(_namespace, _op, _edits, _creates, _spawn, _rows) <> '[]' THEN
        RAISE SQLSTATE 'TK003';
    END IF;
    RETURN 'true';
EXCEPTION WHEN SQLSTATE 'TK003' THEN  -- which undoes the changes and the receipt
    RETURN 'false';
END $$;

CREATE OR REPLACE FUNCTION tickonce_locked(_namespace text, _ids jsonb) RETURNS json LANGUAGE sql AS $$
    SELECT coalesce(json_agg(id), '[]') FROM jsonb_array_elements(_ids) id
    WHERE (SELECT true FROM tickonce_records WHERE job_id = tickonce_job_id(_namespace, id ->> 0) AND key = id ->> 1)
        AND (
            SELECT true FROM tickonce_records WHERE job_id = tickonce_job_id(_namespace, id ->> 0) AND key = id ->> 1
            FOR UPDATE SKIP LOCKED
        ) IS NULL
$$;
