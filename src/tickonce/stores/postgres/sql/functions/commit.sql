-- A commit arrives as four flat lists, which are cheaper to take apart than nested changes:
--   edits    [job, key, expect] to delete, or [job, key, expect, body, lane, due_at, release] to update
--   creates  [job, key, body, lane, due_at, place]
--   spawn    [job, key, body, lane, due_at, place]
--   rows     [job, key, status, at, seq, tick, body, place]
-- `place` numbers the changes from 1, edits first, and ties spawn and rows to theirs.
-- Records are locked, then inserted, then changed, each in (job, key) order, so that commits do not deadlock.

-- Inserts the records that do not exist, except at the refused places, and gives how many.
CREATE OR REPLACE FUNCTION tickonce_create(_namespace text, _op text, _records jsonb, _refused bigint[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _count bigint;
BEGIN
    INSERT INTO tickonce_records (namespace, version, job, key, body, lane, due_at, wake, namespace_id, job_id, lane_id)
    SELECT _namespace, _op, c ->> 0, c ->> 1, c ->> 2, c ->> 3, (c -> 4)::bigint, (c -> 4)::bigint,
           tickonce_id(_namespace), tickonce_job_id(_namespace, c ->> 0), tickonce_id(c ->> 3)
    FROM jsonb_array_elements(_records) c
    WHERE _refused = '{}' OR (c -> 5)::bigint NOT IN (SELECT unnest(_refused))
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END $$;

-- Applies the changes, and gives the [job, key] of those that it refused.
CREATE OR REPLACE FUNCTION tickonce_apply(
    _namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    _locked tid[];
    _deleted tid[];
    _refused bigint[] := '{}';
    _changes jsonb;
BEGIN
    IF _edits <> '[]' THEN
        SELECT array_agg(r.ctid),
               coalesce(array_agg(r.ctid) FILTER (WHERE jsonb_array_length(e) = 3), '{}'),
               coalesce(array_agg(place) FILTER (WHERE r.ctid IS NULL), '{}')
        INTO _locked, _deleted, _refused
        FROM jsonb_array_elements(_edits) WITH ORDINALITY edits (e, place) LEFT JOIN LATERAL (
            SELECT ctid FROM tickonce_records
            WHERE job_id = tickonce_job_id(_namespace, e ->> 0) AND key = e ->> 1 AND version = e ->> 2
            FOR UPDATE
        ) r ON true;
    END IF;

    IF _creates <> '[]' AND tickonce_create(_namespace, _op, _creates, '{}') < jsonb_array_length(_creates) THEN
        _refused := _refused || ARRAY(
            SELECT (c -> 5)::bigint FROM jsonb_array_elements(_creates) c
            WHERE _op IS DISTINCT FROM (
                SELECT version FROM tickonce_records
                WHERE job_id = tickonce_job_id(_namespace, c ->> 0) AND key = c ->> 1
            )
        );
    END IF;
    IF _spawn <> '[]' THEN
        PERFORM tickonce_create(_namespace, _op, _spawn, _refused);
    END IF;

    IF cardinality(_locked) > cardinality(_deleted) THEN
        UPDATE tickonce_records r SET
            version = _op, body = e ->> 3, lane = e ->> 4, lane_id = tickonce_id(e ->> 4), due_at = (e -> 5)::bigint,
            wake = CASE WHEN (e -> 6)::boolean OR r.lease_until = 0 THEN (e -> 5)::bigint ELSE r.lease_until END,
            lease_until = CASE WHEN (e -> 6)::boolean THEN 0 ELSE r.lease_until END,
            claimed_at = CASE WHEN (e -> 6)::boolean THEN 0 ELSE r.claimed_at END,
            mark = CASE WHEN (e -> 6)::boolean THEN '' ELSE r.mark END
        FROM ROWS FROM (jsonb_array_elements(_edits), unnest(_locked)) edits (e, tid)
        WHERE r.ctid = edits.tid AND jsonb_array_length(e) > 3;
    END IF;
    IF _deleted <> '{}' THEN
        DELETE FROM tickonce_records WHERE ctid = ANY (array_remove(_deleted, NULL));
    END IF;
    IF _rows <> '[]' THEN
        INSERT INTO tickonce_history (namespace, job, key, status, at, seq, tick, body, namespace_id, job_id, status_id)
        SELECT _namespace, h ->> 0, h ->> 1, h ->> 2, (h -> 3)::bigint, (h -> 4)::bigint, (h -> 5)::bigint, h ->> 6,
               tickonce_id(_namespace), tickonce_job_id(_namespace, h ->> 0), tickonce_id(h ->> 2)
        FROM jsonb_array_elements(_rows) h
        WHERE _refused = '{}' OR (h -> 7)::bigint NOT IN (SELECT unnest(_refused));
    END IF;

    IF _refused = '{}' THEN
        RETURN '[]';
    END IF;
    _changes := _edits || _creates;
    RETURN (
        SELECT jsonb_agg(jsonb_build_array(c -> 0, c -> 1))
        FROM (SELECT _changes -> (place::integer - 1) AS c FROM unnest(_refused) place) refused
    );
END $$;

-- The receipt is checked on a first attempt too: after a delay in the network, that may arrive behind its replay.
CREATE OR REPLACE FUNCTION tickonce_commit(
    _namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _conflicts jsonb;
    _current json := '[]';
BEGIN
    IF tickonce_issue_receipt(_namespace, _op) THEN
        _conflicts := tickonce_apply(_namespace, _op, _edits, _creates, _spawn, _rows);
        IF _conflicts <> '[]' THEN
            UPDATE tickonce_receipts SET conflicts = _conflicts WHERE namespace = _namespace AND op = _op;
        END IF;
    ELSE
        SELECT conflicts INTO STRICT _conflicts FROM tickonce_receipts WHERE namespace = _namespace AND op = _op;
    END IF;
    IF _conflicts <> '[]' THEN
        _current := tickonce_read(_namespace, _conflicts);
    END IF;
    RETURN json_build_array(tickonce_now(), _conflicts, _current);
END $$;

-- Takes {lane: wake}, and gives the payload that announces the near ones: null for none, and '' for too many.
CREATE OR REPLACE FUNCTION tickonce_hint(_wakes jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _horizon constant bigint := tickonce_now() + {hint_horizon};
    _payload text;
BEGIN
    SELECT json_object_agg(key, value) INTO _payload FROM jsonb_each(_wakes) WHERE value::bigint <= _horizon;
    RETURN CASE WHEN octet_length(_payload) >= 8000 THEN '' ELSE _payload END;
END $$;
