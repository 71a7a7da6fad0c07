-- A series is the rows of one job and status: one stretch of the index, in time order. Reads merge series.

CREATE OR REPLACE FUNCTION tickonce_row_json(h tickonce_history) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_array(h.job, h.key, h.status, h.at, h.seq, h.tick, h.body)
$$;

-- Skips through the series of one job, or of all.
CREATE OR REPLACE FUNCTION tickonce_series(_namespace text, _job text)
RETURNS TABLE (job_id bigint, status_id bigint, status text) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE series AS (
        (
            SELECT h.job_id, h.status_id, h.status FROM tickonce_history h
            WHERE h.namespace_id = tickonce_id(_namespace)
                AND h.job_id >= coalesce(tickonce_job_id(_namespace, _job), -9223372036854775808)
            ORDER BY h.job_id, h.status_id LIMIT 1
        )
        UNION ALL
        SELECT following.* FROM series s, LATERAL (
            SELECT h.job_id, h.status_id, h.status FROM tickonce_history h
            WHERE h.namespace_id = tickonce_id(_namespace) AND (h.job_id, h.status_id) > (s.job_id, s.status_id)
            ORDER BY h.job_id, h.status_id LIMIT 1
        ) following
        WHERE _job IS NULL OR s.job_id = tickonce_job_id(_namespace, _job)
    )
    SELECT * FROM series s WHERE _job IS NULL OR s.job_id = tickonce_job_id(_namespace, _job)
$$;

-- A series' newest matching rows. A filter that is null becomes a full range, so that one plan serves every query.
CREATE OR REPLACE FUNCTION tickonce_newest(
    _namespace text, _job_id bigint, _status_id bigint, _key text, _tick bigint,
    _since bigint, _before_at bigint, _before_seq bigint, _limit bigint
) RETURNS SETOF tickonce_history LANGUAGE sql STABLE AS $$
    SELECT * FROM tickonce_history
    WHERE namespace_id = tickonce_id(_namespace) AND job_id = _job_id AND status_id = _status_id
        AND at >= coalesce(_since, -9223372036854775807)
        AND (at, seq) < (coalesce(_before_at, 9223372036854775807), coalesce(_before_seq, 0))
        AND tick BETWEEN coalesce(_tick, -9223372036854775807) AND coalesce(_tick, 9223372036854775807)
        AND hashtext(key) BETWEEN coalesce(hashtext(_key), -2147483648) AND coalesce(hashtext(_key), 2147483647)
        AND (_key IS NULL OR key = _key)
    ORDER BY at DESC, seq DESC LIMIT _limit
$$;

-- The newest N rows lie in the N series with the newest heads, and none is older than the last of those heads.
CREATE OR REPLACE FUNCTION tickonce_find_rows(
    _namespace text, _job text, _key text, _tick bigint, _statuses jsonb,
    _since bigint, _before_at bigint, _before_seq bigint, _limit bigint
) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        WITH heads AS MATERIALIZED (
            SELECT s.job_id, s.status_id, h.at FROM tickonce_series(_namespace, _job) s,
            tickonce_newest(_namespace, s.job_id, s.status_id, _key, _tick, _since, _before_at, _before_seq, 1) h
            WHERE _statuses = 'null' OR _statuses ? s.status
            ORDER BY h.at DESC, h.seq DESC LIMIT _limit
        ), horizon AS MATERIALIZED (
            SELECT CASE WHEN count(*) = _limit THEN min(at) ELSE _since END AS at FROM heads
        )
        SELECT coalesce(json_agg(tickonce_row_json(newest)), '[]') FROM (
            SELECT h.* FROM horizon, heads s, tickonce_newest(
                _namespace, s.job_id, s.status_id, _key, _tick, horizon.at, _before_at, _before_seq, _limit
            ) h
            ORDER BY h.at DESC, h.seq DESC LIMIT _limit
        ) newest
    );
END $$;

CREATE OR REPLACE FUNCTION tickonce_latest(_namespace text, _jobs jsonb, _statuses jsonb, _limit bigint)
RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    _status_ids constant bigint[] := ARRAY(SELECT DISTINCT tickonce_id(jsonb_array_elements_text(_statuses)));
BEGIN
    RETURN to_json(ARRAY(
        SELECT tickonce_row_json(newest) FROM jsonb_array_elements_text(_jobs) wanted_job, LATERAL (
            SELECT h.* FROM unnest(_status_ids) wanted_status, LATERAL (
                SELECT * FROM tickonce_history
                WHERE namespace_id = tickonce_id(_namespace) AND job_id = tickonce_job_id(_namespace, wanted_job)
                    AND status_id = wanted_status
                ORDER BY at DESC, seq DESC LIMIT _limit
            ) h
            ORDER BY at DESC, seq DESC LIMIT _limit
        ) newest
    ));
END $$;

CREATE OR REPLACE FUNCTION tickonce_prune(
    _namespace text, _job text, _status text, _keep bigint, _before bigint, _limit bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    _job_id constant bigint := tickonce_job_id(_namespace, _job);
    _status_id constant bigint := tickonce_id(_status);
    _last_at bigint;
    _last_seq bigint;
    _pruned json;
BEGIN
    SELECT at, seq INTO _last_at, _last_seq FROM tickonce_history
    WHERE namespace_id = tickonce_id(_namespace) AND job_id = _job_id AND status_id = _status_id AND at >= _before
    ORDER BY at DESC, seq DESC OFFSET _keep LIMIT 1;

    WITH deleted AS (
        DELETE FROM tickonce_history WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tickonce_history
            WHERE namespace_id = tickonce_id(_namespace) AND job_id = _job_id AND status_id = _status_id
                AND (at, seq) <= (coalesce(_last_at, _before - 1), coalesce(_last_seq, 9223372036854775807))
            ORDER BY at, seq LIMIT _limit FOR UPDATE SKIP LOCKED
        )) RETURNING at
    )
    SELECT json_build_object('count', count(*), 'newest', coalesce(max(at), 0)) INTO _pruned FROM deleted;
    RETURN _pruned;
END $$;

CREATE OR REPLACE FUNCTION tickonce_delete_rows(_namespace text, _job text, _status text, _rows jsonb)
RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tickonce_history WHERE ctid = ANY (ARRAY(
        SELECT h.ctid FROM jsonb_array_elements(_rows) r, LATERAL (
            SELECT ctid FROM tickonce_history
            WHERE namespace_id = tickonce_id(_namespace) AND job_id = tickonce_job_id(_namespace, _job)
                AND status_id = tickonce_id(_status) AND at = (r -> 0)::bigint AND seq = (r -> 1)::bigint
            LIMIT 1
        ) h
    ));
    RETURN 'null';
END $$;
