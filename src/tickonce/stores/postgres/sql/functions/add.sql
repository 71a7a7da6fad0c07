-- See adding.py. It goes past tickonce_dispatch, whose work for every operation would add a third to this one.
CREATE OR REPLACE FUNCTION tickonce_add(
    _format integer, _namespace text, _op text, _job text, _key text, _body text, _lane text, _due_at bigint,
    _earliest bigint, _latest bigint, _yields boolean, OUT answer json, OUT channel text, OUT hint text
) LANGUAGE plpgsql SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off SET lock_timeout = '5s' AS $$
DECLARE
    _now constant bigint := tickonce_now();
BEGIN
    IF (
        (SELECT max(version) FROM tickonce_format) <= _format AND _now BETWEEN _earliest AND _latest
        AND NOT (_yields AND EXISTS (SELECT FROM tickonce_records WHERE job_id = tickonce_job_id(_namespace, {inbox})))
    ) IS NOT TRUE THEN
        answer := json_build_array(_now, '[]'::json);
        RETURN;
    END IF;
    IF tickonce_issue_receipt(_namespace, _op) THEN
        INSERT INTO tickonce_records (namespace, version, job, key, body, lane, due_at, wake, namespace_id, job_id, lane_id)
        VALUES (
            _namespace, _op, _job, _key, _body, _lane, _due_at, _due_at,
            tickonce_id(_namespace), tickonce_job_id(_namespace, _job), tickonce_id(_lane)
        ) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            DELETE FROM tickonce_receipts WHERE namespace = _namespace AND op = _op;
            answer := json_build_array(_now, tickonce_read(_namespace, jsonb_build_array(jsonb_build_array(_job, _key))));
            RETURN;
        END IF;
    END IF;
    answer := to_json(_now);
    IF _due_at <= _now + {hint_horizon} THEN
        channel := tickonce_channel(_namespace);
        hint := json_build_object(_lane, _due_at);
    END IF;
END $$;
