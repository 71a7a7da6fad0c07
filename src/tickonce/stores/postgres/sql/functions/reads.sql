-- A LIMIT in a LATERAL subquery leaves the planner one plan, an index probe per item, whatever its statistics say.

CREATE OR REPLACE FUNCTION tickonce_read(_namespace text, _ids jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(record), '[]') FROM jsonb_array_elements(_ids) id, LATERAL (
            SELECT tickonce_record_json(r) AS record FROM tickonce_records r
            WHERE job_id = tickonce_job_id(_namespace, id ->> 0) AND key = id ->> 1 LIMIT 1
        ) r
    );
END $$;

-- How many entries of the lanes' index this session has read lately, those of dead rows included.
CREATE OR REPLACE FUNCTION tickonce_entries_read() RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_stat_get_xact_tuples_returned(to_regclass('tickonce_records_wake'))
$$;

-- Skips from the head of each lane to the head of the next. It starts at `_since`, or for the lanes in `_earlier`, at
-- the time given there. The index alone then rules out the rows before that; polls.py says why.
CREATE OR REPLACE FUNCTION tickonce_lanes(_namespace text, _since bigint, _earlier jsonb)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _before constant bigint := tickonce_entries_read();
    _from constant bigint := coalesce(_since, -9223372036854775808);
    _wakes json;
    _count bigint;
BEGIN
    WITH RECURSIVE heads AS (
        (
            SELECT lane_id, lane, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id(_namespace) AND wake >= _from ORDER BY lane_id, wake LIMIT 1
        )
        UNION ALL
        SELECT r.* FROM heads, LATERAL (
            SELECT lane_id, lane, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id(_namespace) AND lane_id > heads.lane_id AND wake >= _from
            ORDER BY lane_id, wake LIMIT 1
        ) r
    )
    SELECT json_object_agg(lane, wake), count(*) INTO _wakes, _count FROM (
        SELECT lane, wake FROM heads WHERE _earlier IS NULL OR NOT _earlier ? lane
        UNION ALL
        SELECT r.* FROM jsonb_each(_earlier) earlier, LATERAL (
            SELECT lane, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(earlier.key)
                AND wake >= earlier.value::bigint
            ORDER BY wake LIMIT 1
        ) r
    ) found;
    RETURN json_build_object(
        'now', tickonce_now(), 'control', tickonce_control(_namespace), 'wakes', coalesce(_wakes, '{}'),
        'passed', coalesce(tickonce_entries_read() - _before - _count, 0)
    );
END $$;

CREATE OR REPLACE FUNCTION tickonce_scan(_namespace text, _job text, _prefix text, _first text, _limit bigint)
RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    _found tickonce_records;
    _records json[] := '{}';
BEGIN
    FOR _found IN
        SELECT * FROM tickonce_records
        WHERE job_id = tickonce_job_id(_namespace, _job) AND key >= _first ORDER BY key LIMIT _limit
    LOOP
        EXIT WHEN NOT starts_with(_found.key, _prefix);
        _records := _records || tickonce_record_json(_found);
    END LOOP;
    RETURN to_json(_records);
END $$;

CREATE OR REPLACE FUNCTION tickonce_held(_namespace text, _job text, _limit bigint)
RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT tickonce_record_json(r) FROM tickonce_records r
        WHERE namespace_id = tickonce_id(_namespace) AND lease_until > 0 AND (_job IS NULL OR job = _job)
        ORDER BY lease_until LIMIT _limit
    ));
END $$;

CREATE OR REPLACE FUNCTION tickonce_peek(_namespace text, _lanes jsonb, _limit bigint)
RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT record FROM jsonb_array_elements_text(_lanes) wanted, LATERAL (
            SELECT tickonce_record_json(r) AS record FROM tickonce_records r
            WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(wanted) ORDER BY wake LIMIT _limit
        ) r
    ));
END $$;

CREATE OR REPLACE FUNCTION tickonce_count(_namespace text, _lanes jsonb, _limit bigint)
RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_object_agg(wanted.key, (
            SELECT count(*) FROM (
                SELECT FROM tickonce_records
                WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(wanted.key)
                    AND wake <= wanted.value::bigint
                ORDER BY wake LIMIT _limit
            ) woken
        )), '{}')
        FROM jsonb_each(_lanes) wanted
    );
END $$;
