-- Every write locks its rows in one statement and changes them by ctid in the next. A single statement would not
-- see a row that another session changed just before the lock. Whatever waits for locks takes them in (job, key) order.

-- Takes [job, key, token] in (job, key) order, and gives the [job, key] of those that are lost.
CREATE OR REPLACE FUNCTION tickonce_renew(_namespace text, _leases jsonb, _lease bigint)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _held tid[];
    _lost json;
    _until bigint;
BEGIN
    SELECT array_agg(r.ctid) FILTER (WHERE r.ctid IS NOT NULL),
           json_agg(json_build_array(l -> 0, l -> 1)) FILTER (WHERE r.ctid IS NULL)
    INTO _held, _lost
    FROM jsonb_array_elements(_leases) l LEFT JOIN LATERAL (
        SELECT ctid FROM tickonce_records
        WHERE job_id = tickonce_job_id(_namespace, l ->> 0) AND key = l ->> 1
            AND token = (l -> 2)::bigint AND lease_until <> 0
        FOR UPDATE
    ) r ON true;

    _until := tickonce_now() + _lease;
    UPDATE tickonce_records SET lease_until = _until, wake = _until WHERE ctid = ANY (_held);
    RETURN coalesce(_lost, '[]');
END $$;

-- Extends and gives the records that a claim still holds, or null if it holds none.
CREATE OR REPLACE FUNCTION tickonce_reclaim(_namespace text, _op text, _until bigint)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _held tid[];
    _records json;
BEGIN
    _held := ARRAY(
        SELECT r.ctid
        FROM (
            SELECT job, key FROM (
                SELECT job, key FROM tickonce_records
                WHERE namespace_id = tickonce_id(_namespace) AND lease_until > 0 AND claim_op = _op ORDER BY lease_until
            ) held ORDER BY job, key
        ) id, LATERAL (
            SELECT ctid FROM tickonce_records
            WHERE job_id = tickonce_job_id(_namespace, id.job) AND key = id.key AND lease_until <> 0 AND claim_op = _op
            FOR UPDATE
        ) r
    );
    WITH extended AS (
        UPDATE tickonce_records r SET lease_until = _until, wake = _until WHERE ctid = ANY (_held)
        RETURNING claim_place, tickonce_record_json(r) AS record
    )
    SELECT json_agg(record ORDER BY claim_place) INTO _records FROM extended;
    RETURN _records;
END $$;

-- Takes wants as [lane, limit, mark].
CREATE OR REPLACE FUNCTION tickonce_claim(
    _namespace text, _op text, _wants jsonb, _lease bigint, _expected_control text, _replay boolean
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _token bigint;
    _now bigint;
    _control text;
    _superseded boolean := false;
    _woken tid[];
    _marks text[];
    _reached jsonb;  -- each lane's last claimed wake
    _records json;
    _wakes json;
BEGIN
    -- A replay waits for an original that is still running, and leaves a receipt to stop one that has yet to arrive.
    PERFORM pg_advisory_xact_lock(tickonce_id(_namespace || _op));
    _token := tickonce_microseconds();
    _now := _token / 1000;
    _control := tickonce_control(_namespace);
    IF _replay THEN
        PERFORM tickonce_issue_receipt(_namespace, _op);
        _records := tickonce_reclaim(_namespace, _op, _now + _lease);
    ELSE
        _superseded := EXISTS (SELECT FROM tickonce_receipts WHERE namespace = _namespace AND op = _op);
    END IF;

    IF _records IS NULL AND _control = _expected_control AND NOT _superseded THEN
        SELECT array_agg(r.ctid), array_agg(w.mark), jsonb_object_agg(w.lane, r.wake) INTO _woken, _marks, _reached
        FROM (
            SELECT w ->> 0 AS lane, (w -> 1)::bigint AS quota, w ->> 2 AS mark FROM jsonb_array_elements(_wants) w
            OFFSET 0  -- or the mark would be extracted again for every record
        ) w, LATERAL (
            SELECT ctid, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(w.lane) AND wake <= _now
            ORDER BY wake LIMIT w.quota FOR UPDATE SKIP LOCKED
        ) r;
    END IF;

    IF _woken IS NOT NULL THEN
        WITH claimed AS (
            UPDATE tickonce_records r SET
                version = _op, claim_op = _op, claim_place = woken.place,
                lease_until = _now + _lease, wake = _now + _lease,
                token = greatest(r.token + 1, _token),
                claimed_at = CASE WHEN r.lease_until = 0 THEN _now ELSE r.claimed_at END,
                mark = CASE WHEN r.lease_until = 0 THEN woken.mark ELSE r.mark END
            FROM unnest(_woken, _marks) WITH ORDINALITY woken (tid, mark, place) WHERE r.ctid = woken.tid
            RETURNING claim_place, tickonce_record_json(r) AS record
        )
        SELECT json_agg(record ORDER BY claim_place) INTO _records FROM claimed;
    END IF;

    -- Starting where the claim stopped saves a second walk over the dead rows at the head of the lane.
    SELECT json_object_agg(w ->> 0, r.wake) INTO _wakes FROM jsonb_array_elements(_wants) w, LATERAL (
        SELECT wake FROM tickonce_records
        WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(w ->> 0)
            AND wake >= coalesce((_reached -> (w ->> 0))::bigint, -9223372036854775808)
            AND (claim_op <> _op OR lease_until = 0)
        ORDER BY wake LIMIT 1
    ) r;
    RETURN json_build_object(
        'now', _now, 'control', _control, 'records', coalesce(_records, '[]'), 'wakes', coalesce(_wakes, '{}')
    );
END $$;
