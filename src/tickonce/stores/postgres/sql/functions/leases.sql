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

-- Takes wants as [lane, limit, mark]. What it newly claims comes back as columns, which take a fraction of the time
-- that whole records do to write and to send: see claims.py.
CREATE OR REPLACE FUNCTION tickonce_claim(
    _namespace text, _op text, _wants jsonb, _lease bigint, _expected_control text, _replay boolean
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _token bigint;
    _now bigint;
    _control text;
    _superseded boolean := false;
    _woken tid[];
    _wanted_by integer[];
    _marks text[];
    _reached jsonb;  -- each lane's last claimed wake
    _records json;
    _columns json;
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
        WITH lanes AS (
            SELECT number::integer, w ->> 0 AS lane, w ->> 2 AS mark, tids, reached
            FROM jsonb_array_elements(_wants) WITH ORDINALITY wants (w, number), LATERAL (
                SELECT array_agg(ctid) AS tids, max(wake) AS reached FROM (
                    SELECT ctid, wake FROM tickonce_records
                    WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(w ->> 0) AND wake <= _now
                    ORDER BY wake LIMIT (w -> 1)::bigint FOR UPDATE SKIP LOCKED
                ) r
            ) woken
        )
        SELECT * INTO _marks, _reached, _woken, _wanted_by
        FROM (SELECT array_agg(mark), jsonb_object_agg(lane, reached) FILTER (WHERE reached IS NOT NULL) FROM lanes) l,
             (SELECT array_agg(tid), array_agg(number) FROM lanes, unnest(tids) tid) r;
    END IF;

    IF _woken IS NOT NULL THEN
        WITH claimed AS (
            UPDATE tickonce_records r SET
                version = _op, claim_op = _op, claim_place = woken.place,
                lease_until = _now + _lease, wake = _now + _lease,
                token = greatest(r.token + 1, _token),
                claimed_at = CASE WHEN r.lease_until = 0 THEN _now ELSE r.claimed_at END,
                mark = CASE WHEN r.lease_until = 0 THEN _marks[number] ELSE r.mark END
            FROM unnest(_woken, _wanted_by) WITH ORDINALITY woken (tid, number, place) WHERE r.ctid = woken.tid
            RETURNING place, number, job, key, due_at, body, CASE
                WHEN (token, claimed_at, mark) <> (_token, _now, _marks[number])
                THEN json_build_array(token, claimed_at, mark)
            END AS own_lease
        )
        SELECT json_build_array(
            json_agg(number), json_agg(job), json_agg(key), json_agg(due_at), json_agg(body), json_agg(own_lease)
        ) INTO _columns FROM (SELECT * FROM claimed ORDER BY place) in_order;
    END IF;

    -- Starting where the claim stopped saves a second walk over the dead rows at the head of the lane.
    SELECT json_object_agg(w ->> 0, r.wake) INTO _wakes FROM jsonb_array_elements(_wants) w, LATERAL (
        SELECT wake FROM tickonce_records
        WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(w ->> 0)
            AND wake >= coalesce((_reached -> (w ->> 0))::bigint, -9223372036854775808)
            AND (claim_op <> _op OR lease_until = 0)
        ORDER BY wake LIMIT 1
    ) r;
    RETURN json_build_array(_token, _control, coalesce(_wakes, '{}'), _records, _columns);
END $$;
