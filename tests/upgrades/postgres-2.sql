--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: tickonce_add_v4(integer, text, text, text, text, text, text, bigint, bigint, bigint, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_add_v4(_format integer, _namespace text, _op text, _job text, _key text, _body text, _lane text, _due_at bigint, _earliest bigint, _latest bigint, _yields boolean, OUT answer json, OUT channel text, OUT hint text) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5s'
    AS $$
DECLARE
    _now constant bigint := tickonce_now_v4();
BEGIN
    IF (
        (SELECT max(version) FROM tickonce_format) <= _format AND _now BETWEEN _earliest AND _latest
        AND NOT (_yields AND EXISTS (SELECT FROM tickonce_records WHERE job_id = tickonce_job_id_v4(_namespace, 'tickonce:inbox')))
    ) IS NOT TRUE THEN
        answer := json_build_array(_now, '[]'::json);
        RETURN;
    END IF;
    IF tickonce_issue_receipt_v4(_namespace, _op) THEN
        INSERT INTO tickonce_records (namespace, version, job, key, body, lane, due_at, wake, namespace_id, job_id, lane_id)
        VALUES (
            _namespace, _op, _job, _key, _body, _lane, _due_at, _due_at,
            tickonce_id_v4(_namespace), tickonce_job_id_v4(_namespace, _job), tickonce_id_v4(_lane)
        ) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            DELETE FROM tickonce_receipts WHERE namespace = _namespace AND op = _op;
            answer := json_build_array(_now, tickonce_read_v4(_namespace, jsonb_build_array(jsonb_build_array(_job, _key))));
            RETURN;
        END IF;
    END IF;
    answer := to_json(_now);
    IF _due_at <= _now + 60000 THEN
        channel := tickonce_channel_v4(_namespace);
        hint := json_build_object(_lane, _due_at);
    END IF;
END $$;


--
-- Name: tickonce_apply_v4(text, text, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_apply_v4(_namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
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
            WHERE job_id = tickonce_job_id_v4(_namespace, e ->> 0) AND key = e ->> 1 AND version = e ->> 2
            FOR UPDATE
        ) r ON true;
    END IF;

    IF _creates <> '[]' AND tickonce_create_v4(_namespace, _op, _creates, '{}') < jsonb_array_length(_creates) THEN
        _refused := _refused || ARRAY(
            SELECT (c -> 5)::bigint FROM jsonb_array_elements(_creates) c
            WHERE _op IS DISTINCT FROM (
                SELECT version FROM tickonce_records
                WHERE job_id = tickonce_job_id_v4(_namespace, c ->> 0) AND key = c ->> 1
            )
        );
    END IF;
    IF _spawn <> '[]' THEN
        PERFORM tickonce_create_v4(_namespace, _op, _spawn, _refused);
    END IF;

    IF cardinality(_locked) > cardinality(_deleted) THEN
        UPDATE tickonce_records r SET
            version = _op, body = e ->> 3, lane = e ->> 4, lane_id = tickonce_id_v4(e ->> 4), due_at = (e -> 5)::bigint,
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
               tickonce_id_v4(_namespace), tickonce_job_id_v4(_namespace, h ->> 0), tickonce_id_v4(h ->> 2)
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


--
-- Name: tickonce_call_v4(integer, text, bytea); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.tickonce_call_v4(IN _format integer, IN _operation text, INOUT _message bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _request constant jsonb := convert_from(_message, 'UTF8');
    _result record;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF _request ? 'role' THEN  -- behind a pooler, a role lasts only for a transaction
        PERFORM set_config('role', _request ->> 'role', true);
    END IF;
    IF _operation = 'add' THEN
        _result := public.tickonce_add_v4(
            _format, _request ->> 'namespace', _request ->> 'op', _request ->> 'job', _request ->> 'key',
            _request ->> 'body', _request ->> 'lane', (_request -> 'due_at')::bigint, (_request -> 'earliest')::bigint,
            (_request -> 'latest')::bigint, (_request -> 'yields')::boolean
        );
    ELSE
        _result := public.tickonce_dispatch_v4(_format, _operation, _request);
    END IF;
    _message := convert_to(_result.answer::text, 'UTF8');
    COMMIT;
    -- NOTIFY takes a lock on the whole server until its transaction ends, which must not include a wait for the disk.
    IF _result.hint IS NOT NULL THEN
        PERFORM pg_notify(_result.channel, _result.hint);
    END IF;
END $$;


--
-- Name: tickonce_channel_v4(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_channel_v4(_namespace text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT 'tickonce_' || to_hex(tickonce_id_v4(current_schema() || '.' || _namespace))
$$;


--
-- Name: tickonce_check_database_v4(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_check_database_v4(_database text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_database() <> _database THEN
        RAISE USING MESSAGE = 'tickonce: this connection is to the database ' || current_database()
            || ', and the scheduler''s store is in ' || _database;
    END IF;
END $$;


--
-- Name: tickonce_claim_v4(text, text, jsonb, bigint, text, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_claim_v4(_namespace text, _op text, _wants jsonb, _lease bigint, _expected_control text, _replay boolean) RETURNS json
    LANGUAGE plpgsql
    AS $$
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
    PERFORM pg_advisory_xact_lock(tickonce_id_v4(_namespace || _op));
    _token := tickonce_microseconds_v4();
    _now := _token / 1000;
    _control := tickonce_control_v4(_namespace);
    IF _replay THEN
        PERFORM tickonce_issue_receipt_v4(_namespace, _op);
        _records := tickonce_reclaim_v4(_namespace, _op, _now + _lease);
    ELSE
        _superseded := EXISTS (SELECT FROM tickonce_receipts WHERE namespace = _namespace AND op = _op);
    END IF;

    IF _records IS NULL AND _control = _expected_control AND NOT _superseded THEN
        WITH lanes AS (
            SELECT number::integer, w ->> 0 AS lane, w ->> 2 AS mark, tids, reached
            FROM jsonb_array_elements(_wants) WITH ORDINALITY wants (w, number), LATERAL (
                SELECT array_agg(ctid) AS tids, max(wake) AS reached FROM (
                    SELECT ctid, wake FROM tickonce_records
                    WHERE namespace_id = tickonce_id_v4(_namespace) AND lane_id = tickonce_id_v4(w ->> 0) AND wake <= _now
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
        WHERE namespace_id = tickonce_id_v4(_namespace) AND lane_id = tickonce_id_v4(w ->> 0)
            AND wake >= coalesce((_reached -> (w ->> 0))::bigint, -9223372036854775808)
            AND (claim_op <> _op OR lease_until = 0)
        ORDER BY wake LIMIT 1
    ) r;
    RETURN json_build_array(_token, _control, coalesce(_wakes, '{}'), _records, _columns);
END $$;


--
-- Name: tickonce_commit_together_v4(text, text, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_commit_together_v4(_namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF tickonce_issue_receipt_v4(_namespace, _op) AND tickonce_apply_v4(_namespace, _op, _edits, _creates, _spawn, _rows) <> '[]' THEN
        RAISE SQLSTATE 'TK003';
    END IF;
    RETURN 'true';
EXCEPTION WHEN SQLSTATE 'TK003' THEN  -- which undoes the changes and the receipt
    RETURN 'false';
END $$;


--
-- Name: tickonce_commit_v4(text, text, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_commit_v4(_namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _conflicts jsonb;
    _current json := '[]';
BEGIN
    IF tickonce_issue_receipt_v4(_namespace, _op) THEN
        _conflicts := tickonce_apply_v4(_namespace, _op, _edits, _creates, _spawn, _rows);
        IF _conflicts <> '[]' THEN
            UPDATE tickonce_receipts SET conflicts = _conflicts WHERE namespace = _namespace AND op = _op;
        END IF;
    ELSE
        SELECT conflicts INTO STRICT _conflicts FROM tickonce_receipts WHERE namespace = _namespace AND op = _op;
    END IF;
    IF _conflicts <> '[]' THEN
        _current := tickonce_read_v4(_namespace, _conflicts);
    END IF;
    RETURN json_build_array(tickonce_now_v4(), _conflicts, _current);
END $$;


--
-- Name: tickonce_complete_v4(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_complete_v4(_database text, _request text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    _asked constant jsonb := _request::jsonb;
    _namespace constant text := _asked ->> 'namespace';
BEGIN
    PERFORM tickonce_check_database_v4(_database);
    PERFORM FROM tickonce_records
    WHERE job_id = tickonce_job_id_v4(_namespace, _asked #>> '{edits,0,0}') AND key = _asked #>> '{edits,0,1}'
        AND token = (_asked -> 'token')::bigint AND lease_until <> 0
    FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'tickonce: the lease is lost';
    END IF;
    PERFORM set_config('idle_in_transaction_session_timeout', _asked ->> 'lease', true);
    RETURN tickonce_apply_v4(_namespace, _asked ->> 'op', _asked -> 'edits', '[]', _asked -> 'spawn', _asked -> 'rows') = '[]';
END $$;


--
-- Name: tickonce_control_v4(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_control_v4(_namespace text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN coalesce((
        SELECT version FROM tickonce_records
        WHERE job_id = tickonce_job_id_v4(_namespace, 'tickonce:control') AND key = ''
    ), '');
END $$;


--
-- Name: tickonce_count_v4(text, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_count_v4(_namespace text, _lanes jsonb, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_object_agg(wanted.key, (
            SELECT count(*) FROM (
                SELECT FROM tickonce_records
                WHERE namespace_id = tickonce_id_v4(_namespace) AND lane_id = tickonce_id_v4(wanted.key)
                    AND wake <= wanted.value::bigint
                ORDER BY wake LIMIT _limit
            ) woken
        )), '{}')
        FROM jsonb_each(_lanes) wanted
    );
END $$;


--
-- Name: tickonce_create_v4(text, text, jsonb, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_create_v4(_namespace text, _op text, _records jsonb, _refused bigint[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _count bigint;
BEGIN
    INSERT INTO tickonce_records (namespace, version, job, key, body, lane, due_at, wake, namespace_id, job_id, lane_id)
    SELECT _namespace, _op, c ->> 0, c ->> 1, c ->> 2, c ->> 3, (c -> 4)::bigint, (c -> 4)::bigint,
           tickonce_id_v4(_namespace), tickonce_job_id_v4(_namespace, c ->> 0), tickonce_id_v4(c ->> 3)
    FROM jsonb_array_elements(_records) c
    WHERE _refused = '{}' OR (c -> 5)::bigint NOT IN (SELECT unnest(_refused))
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS _count = ROW_COUNT;
    RETURN _count;
END $$;


--
-- Name: tickonce_dead_heads_v4(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_dead_heads_v4() RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _before constant bigint := tickonce_entries_read_v4();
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
    RETURN tickonce_entries_read_v4() - _before - _count;
END $$;


--
-- Name: tickonce_delete_rows_v4(text, text, text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_delete_rows_v4(_namespace text, _job text, _status text, _rows jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM tickonce_history WHERE ctid = ANY (ARRAY(
        SELECT h.ctid FROM jsonb_array_elements(_rows) r, LATERAL (
            SELECT ctid FROM tickonce_history
            WHERE namespace_id = tickonce_id_v4(_namespace) AND job_id = tickonce_job_id_v4(_namespace, _job)
                AND status_id = tickonce_id_v4(_status) AND at = (r -> 0)::bigint AND seq = (r -> 1)::bigint
            LIMIT 1
        ) h
    ));
    RETURN 'null';
END $$;


--
-- Name: tickonce_dispatch_v4(integer, text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_dispatch_v4(_format integer, _operation text, _request jsonb, OUT answer json, OUT channel text, OUT hint text) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_sort TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    SET jit TO 'off'
    SET work_mem TO '32MB'
    SET lock_timeout TO '5s'
    AS $$
DECLARE
    _stored constant integer := (SELECT max(version) FROM tickonce_format);
    _namespace constant text := _request ->> 'namespace';
    _job constant text := _request ->> 'job';
    _op constant text := _request ->> 'op';
    _limit constant bigint := _request ->> 'limit';
    _lease constant bigint := _request ->> 'lease';
BEGIN
    IF _stored > _format THEN
        RAISE USING ERRCODE = 'TK001', MESSAGE = 'it holds tickonce format ' || _stored;
    ELSIF _stored IS NULL THEN
        RAISE USING ERRCODE = 'TK002', MESSAGE = 'its tickonce tables are not set up';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'it is read-only';
    END IF;

    CASE _operation
    WHEN 'claim' THEN
        answer := tickonce_claim_v4(
            _namespace, _op, _request -> 'wants', _lease, _request ->> 'control', (_request -> 'replay')::boolean
        );
    WHEN 'commit', 'commit_unless_posted' THEN
        IF _operation <> 'commit' THEN
            PERFORM FROM tickonce_records WHERE job_id = tickonce_job_id_v4(_namespace, 'tickonce:inbox') ORDER BY key LIMIT 1;
            IF FOUND THEN
                answer := 'null';
                RETURN;
            END IF;
        END IF;
        answer := tickonce_commit_v4(
            _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
        );
    WHEN 'commit_unless_locked' THEN
        BEGIN
            SET LOCAL lock_timeout = '25ms';
            answer := tickonce_commit_v4(
                _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
            );
        EXCEPTION WHEN lock_not_available THEN
            answer := 'null';
            RETURN;
        END;
    WHEN 'commit_together' THEN
        answer := tickonce_commit_together_v4(
            _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
        );
    WHEN 'announce' THEN
        answer := tickonce_still_open_v4(_request -> 'transactions');
        IF json_array_length(answer) < jsonb_array_length(_request -> 'transactions') THEN
            _request := _request || jsonb_build_object('wakes', jsonb_build_object('tickonce:inbox', 0));
        END IF;
    WHEN 'locked' THEN answer := tickonce_locked_v4(_namespace, _request -> 'ids');
    WHEN 'home' THEN answer := json_build_array(quote_ident(current_schema()), current_database());
    WHEN 'renew' THEN answer := tickonce_renew_v4(_namespace, _request -> 'leases', _lease);
    WHEN 'lanes' THEN answer := tickonce_lanes_v4(_namespace, (_request -> 'since')::bigint, _request -> 'earlier');
    WHEN 'now' THEN answer := to_json(tickonce_now_v4());
    WHEN 'read' THEN answer := tickonce_read_v4(_namespace, _request -> 'ids');
    WHEN 'scan' THEN answer := tickonce_scan_v4(_namespace, _job, _request ->> 'prefix', _request ->> 'first', _limit);
    WHEN 'held' THEN answer := tickonce_held_v4(_namespace, _job, _limit);
    WHEN 'peek' THEN answer := tickonce_peek_v4(_namespace, _request -> 'lanes', _limit);
    WHEN 'count' THEN answer := tickonce_count_v4(_namespace, _request -> 'lanes', _limit);
    WHEN 'history' THEN
        answer := tickonce_find_rows_v4(
            _namespace, _job, _request ->> 'key', (_request ->> 'tick')::bigint, _request -> 'statuses',
            (_request ->> 'since')::bigint, (_request #>> '{before,0}')::bigint, (_request #>> '{before,1}')::bigint,
            _limit
        );
    WHEN 'latest' THEN answer := tickonce_latest_v4(_namespace, _request -> 'jobs', _request -> 'statuses', _limit);
    WHEN 'prune' THEN
        answer := tickonce_prune_v4(
            _namespace, _job, _request ->> 'status', (_request -> 'keep')::bigint, (_request -> 'before')::bigint,
            _limit
        );
    WHEN 'delete_rows' THEN answer := tickonce_delete_rows_v4(_namespace, _job, _request ->> 'status', _request -> 'rows');
    WHEN 'purge' THEN answer := tickonce_purge_v4(_namespace, _job, _limit);
    WHEN 'inspect' THEN answer := tickonce_inspect_v4();
    WHEN 'channel' THEN answer := json_build_array(tickonce_channel_v4(_namespace), pg_backend_pid());
    END CASE;
    IF _request ? 'wakes' THEN
        channel := tickonce_channel_v4(_namespace);
        hint := tickonce_hint_v4(_request -> 'wakes');
    END IF;
END $$;


--
-- Name: tickonce_entries_read_v4(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_entries_read_v4() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT pg_stat_get_xact_tuples_returned(to_regclass('tickonce_records_wake'))
$$;


--
-- Name: tickonce_find_rows_v4(text, text, text, bigint, jsonb, bigint, bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_find_rows_v4(_namespace text, _job text, _key text, _tick bigint, _statuses jsonb, _since bigint, _before_at bigint, _before_seq bigint, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        WITH heads AS MATERIALIZED (
            SELECT s.job_id, s.status_id, h.at FROM tickonce_series_v4(_namespace, _job) s,
            tickonce_newest_v4(_namespace, s.job_id, s.status_id, _key, _tick, _since, _before_at, _before_seq, 1) h
            WHERE _statuses = 'null' OR _statuses ? s.status
            ORDER BY h.at DESC, h.seq DESC LIMIT _limit
        ), horizon AS MATERIALIZED (
            SELECT CASE WHEN count(*) = _limit THEN min(at) ELSE _since END AS at FROM heads
        )
        SELECT coalesce(json_agg(tickonce_row_json_v4(newest)), '[]') FROM (
            SELECT h.* FROM horizon, heads s, tickonce_newest_v4(
                _namespace, s.job_id, s.status_id, _key, _tick, horizon.at, _before_at, _before_seq, _limit
            ) h
            ORDER BY h.at DESC, h.seq DESC LIMIT _limit
        ) newest
    );
END $$;


--
-- Name: tickonce_held_v4(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_held_v4(_namespace text, _job text, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT tickonce_record_json_v4(r) FROM tickonce_records r
        WHERE namespace_id = tickonce_id_v4(_namespace) AND lease_until > 0 AND (_job IS NULL OR job = _job)
        ORDER BY lease_until LIMIT _limit
    ));
END $$;


--
-- Name: tickonce_hint_v4(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_hint_v4(_wakes jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    _horizon constant bigint := tickonce_now_v4() + 60000;
    _payload text;
BEGIN
    SELECT json_object_agg(key, value) INTO _payload FROM jsonb_each(_wakes) WHERE value::bigint <= _horizon;
    RETURN CASE WHEN octet_length(_payload) >= 8000 THEN '' ELSE _payload END;
END $$;


--
-- Name: tickonce_id_v4(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_id_v4(_name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtextextended(_name COLLATE "C", 0)
$$;


--
-- Name: tickonce_inspect_v4(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_inspect_v4() RETURNS json
    LANGUAGE plpgsql
    AS $$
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
    IF tickonce_dead_heads_v4() >= 10000 AND tickonce_dead_heads_v4() >= 10000 THEN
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


--
-- Name: tickonce_issue_receipt_v4(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_issue_receipt_v4(_namespace text, _op text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _now constant bigint := tickonce_now_v4();
    _first boolean;
BEGIN
    INSERT INTO tickonce_receipts (namespace, op, expires_at) VALUES (_namespace, _op, _now + 120000)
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


--
-- Name: tickonce_job_id_v4(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_job_id_v4(_namespace text, _job text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtextextended(_job COLLATE "C", tickonce_id_v4(_namespace))
$$;


--
-- Name: tickonce_lanes_v4(text, bigint, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_lanes_v4(_namespace text, _since bigint, _earlier jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _before constant bigint := tickonce_entries_read_v4();
    _from constant bigint := coalesce(_since, -9223372036854775808);
    _wakes json;
    _count bigint;
BEGIN
    WITH RECURSIVE heads AS (
        (
            SELECT lane_id, lane, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id_v4(_namespace) AND wake >= _from ORDER BY lane_id, wake LIMIT 1
        )
        UNION ALL
        SELECT r.* FROM heads, LATERAL (
            SELECT lane_id, lane, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id_v4(_namespace) AND lane_id > heads.lane_id AND wake >= _from
            ORDER BY lane_id, wake LIMIT 1
        ) r
    )
    SELECT json_object_agg(lane, wake), count(*) INTO _wakes, _count FROM (
        SELECT lane, wake FROM heads WHERE _earlier IS NULL OR NOT _earlier ? lane
        UNION ALL
        SELECT r.* FROM jsonb_each(_earlier) earlier, LATERAL (
            SELECT lane, wake FROM tickonce_records
            WHERE namespace_id = tickonce_id_v4(_namespace) AND lane_id = tickonce_id_v4(earlier.key)
                AND wake >= earlier.value::bigint
            ORDER BY wake LIMIT 1
        ) r
    ) found;
    RETURN json_build_object(
        'now', tickonce_now_v4(), 'control', tickonce_control_v4(_namespace), 'wakes', coalesce(_wakes, '{}'),
        'passed', coalesce(tickonce_entries_read_v4() - _before - _count, 0)
    );
END $$;


--
-- Name: tickonce_latest_v4(text, jsonb, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_latest_v4(_namespace text, _jobs jsonb, _statuses jsonb, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _status_ids constant bigint[] := ARRAY(SELECT DISTINCT tickonce_id_v4(jsonb_array_elements_text(_statuses)));
BEGIN
    RETURN to_json(ARRAY(
        SELECT tickonce_row_json_v4(newest) FROM jsonb_array_elements_text(_jobs) wanted_job, LATERAL (
            SELECT h.* FROM unnest(_status_ids) wanted_status, LATERAL (
                SELECT * FROM tickonce_history
                WHERE namespace_id = tickonce_id_v4(_namespace) AND job_id = tickonce_job_id_v4(_namespace, wanted_job)
                    AND status_id = wanted_status
                ORDER BY at DESC, seq DESC LIMIT _limit
            ) h
            ORDER BY at DESC, seq DESC LIMIT _limit
        ) newest
    ));
END $$;


--
-- Name: tickonce_locked_v4(text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_locked_v4(_namespace text, _ids jsonb) RETURNS json
    LANGUAGE sql
    AS $$
    SELECT coalesce(json_agg(id), '[]') FROM jsonb_array_elements(_ids) id
    WHERE (SELECT true FROM tickonce_records WHERE job_id = tickonce_job_id_v4(_namespace, id ->> 0) AND key = id ->> 1)
        AND (
            SELECT true FROM tickonce_records WHERE job_id = tickonce_job_id_v4(_namespace, id ->> 0) AND key = id ->> 1
            FOR UPDATE SKIP LOCKED
        ) IS NULL
$$;


--
-- Name: tickonce_microseconds_v4(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_microseconds_v4() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint
$$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: tickonce_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tickonce_history (
    namespace_id bigint NOT NULL,
    job_id bigint NOT NULL,
    status_id bigint NOT NULL,
    at bigint NOT NULL,
    seq bigint NOT NULL,
    tick bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');

ALTER TABLE ONLY public.tickonce_history REPLICA IDENTITY FULL;


--
-- Name: tickonce_newest_v4(text, bigint, bigint, text, bigint, bigint, bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_newest_v4(_namespace text, _job_id bigint, _status_id bigint, _key text, _tick bigint, _since bigint, _before_at bigint, _before_seq bigint, _limit bigint) RETURNS SETOF public.tickonce_history
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM tickonce_history
    WHERE namespace_id = tickonce_id_v4(_namespace) AND job_id = _job_id AND status_id = _status_id
        AND at >= coalesce(_since, -9223372036854775807)
        AND (at, seq) < (coalesce(_before_at, 9223372036854775807), coalesce(_before_seq, 0))
        AND tick BETWEEN coalesce(_tick, -9223372036854775807) AND coalesce(_tick, 9223372036854775807)
        AND hashtext(key) BETWEEN coalesce(hashtext(_key), -2147483648) AND coalesce(hashtext(_key), 2147483647)
        AND (_key IS NULL OR key = _key)
    ORDER BY at DESC, seq DESC LIMIT _limit
$$;


--
-- Name: tickonce_now_v4(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_now_v4() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT tickonce_microseconds_v4() / 1000
$$;


--
-- Name: tickonce_peek_v4(text, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_peek_v4(_namespace text, _lanes jsonb, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT record FROM jsonb_array_elements_text(_lanes) wanted, LATERAL (
            SELECT tickonce_record_json_v4(r) AS record FROM tickonce_records r
            WHERE namespace_id = tickonce_id_v4(_namespace) AND lane_id = tickonce_id_v4(wanted) ORDER BY wake LIMIT _limit
        ) r
    ));
END $$;


--
-- Name: tickonce_post_v4(text, text, text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_post_v4(_database text, _namespace text, _suffix text, _body text) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    _now constant bigint := tickonce_now_v4();
    _key constant text := lpad(_now::text, 15, '0') || _suffix;
BEGIN
    PERFORM tickonce_check_database_v4(_database);
    PERFORM tickonce_create_v4(
        _namespace, _suffix, jsonb_build_array(jsonb_build_array('tickonce:inbox', _key, _body, 'tickonce:inbox', _now, 1)), '{}'
    );
    RETURN txid_current();
END $$;


--
-- Name: tickonce_prune_v4(text, text, text, bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_prune_v4(_namespace text, _job text, _status text, _keep bigint, _before bigint, _limit bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id constant bigint := tickonce_job_id_v4(_namespace, _job);
    _status_id constant bigint := tickonce_id_v4(_status);
    _last_at bigint;
    _last_seq bigint;
    _pruned json;
BEGIN
    SELECT at, seq INTO _last_at, _last_seq FROM tickonce_history
    WHERE namespace_id = tickonce_id_v4(_namespace) AND job_id = _job_id AND status_id = _status_id AND at >= _before
    ORDER BY at DESC, seq DESC OFFSET _keep LIMIT 1;

    WITH deleted AS (
        DELETE FROM tickonce_history WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tickonce_history
            WHERE namespace_id = tickonce_id_v4(_namespace) AND job_id = _job_id AND status_id = _status_id
                AND (at, seq) <= (coalesce(_last_at, _before - 1), coalesce(_last_seq, 9223372036854775807))
            ORDER BY at, seq LIMIT _limit FOR UPDATE SKIP LOCKED
        )) RETURNING at
    )
    SELECT json_build_object('count', count(*), 'newest', coalesce(max(at), 0)) INTO _pruned FROM deleted;
    RETURN _pruned;
END $$;


--
-- Name: tickonce_purge_v4(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_purge_v4(_namespace text, _job text, _limit bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _records tid[];
    _rows tid[];
BEGIN
    IF _job IS NULL THEN
        _records := ARRAY(
            SELECT r.ctid FROM (
                SELECT job_id, key FROM (
                    SELECT job_id, job, key FROM tickonce_records
                    WHERE namespace_id = tickonce_id_v4(_namespace) ORDER BY lane_id, wake LIMIT _limit
                ) batch ORDER BY job, key
            ) id, LATERAL (SELECT ctid FROM tickonce_records WHERE job_id = id.job_id AND key = id.key FOR UPDATE) r
        );
    ELSE
        _records := ARRAY(
            SELECT ctid FROM tickonce_records
            WHERE job_id = tickonce_job_id_v4(_namespace, _job) ORDER BY key LIMIT _limit FOR UPDATE
        );
    END IF;
    _rows := ARRAY(
        SELECT h.ctid FROM tickonce_series_v4(_namespace, _job) s, LATERAL (
            SELECT ctid FROM tickonce_history
            WHERE namespace_id = tickonce_id_v4(_namespace) AND job_id = s.job_id AND status_id = s.status_id
            ORDER BY at, seq LIMIT _limit FOR UPDATE
        ) h LIMIT _limit - cardinality(_records)
    );
    DELETE FROM tickonce_records WHERE ctid = ANY (_records);
    DELETE FROM tickonce_history WHERE ctid = ANY (_rows);
    RETURN to_json(cardinality(_records) + cardinality(_rows));
END $$;


--
-- Name: tickonce_read_v4(text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_read_v4(_namespace text, _ids jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(record), '[]') FROM jsonb_array_elements(_ids) id, LATERAL (
            SELECT tickonce_record_json_v4(r) AS record FROM tickonce_records r
            WHERE job_id = tickonce_job_id_v4(_namespace, id ->> 0) AND key = id ->> 1 LIMIT 1
        ) r
    );
END $$;


--
-- Name: tickonce_reclaim_v4(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_reclaim_v4(_namespace text, _op text, _until bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _held tid[];
    _records json;
BEGIN
    _held := ARRAY(
        SELECT r.ctid
        FROM (
            SELECT job, key FROM (
                SELECT job, key FROM tickonce_records
                WHERE namespace_id = tickonce_id_v4(_namespace) AND lease_until > 0 AND claim_op = _op ORDER BY lease_until
            ) held ORDER BY job, key
        ) id, LATERAL (
            SELECT ctid FROM tickonce_records
            WHERE job_id = tickonce_job_id_v4(_namespace, id.job) AND key = id.key AND lease_until <> 0 AND claim_op = _op
            FOR UPDATE
        ) r
    );
    WITH extended AS (
        UPDATE tickonce_records r SET lease_until = _until, wake = _until WHERE ctid = ANY (_held)
        RETURNING claim_place, tickonce_record_json_v4(r) AS record
    )
    SELECT json_agg(record ORDER BY claim_place) INTO _records FROM extended;
    RETURN _records;
END $$;


--
-- Name: tickonce_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tickonce_records (
    job_id bigint NOT NULL,
    namespace_id bigint NOT NULL,
    lane_id bigint NOT NULL,
    wake bigint NOT NULL,
    due_at bigint NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    lease_until bigint DEFAULT 0 NOT NULL,
    claimed_at bigint DEFAULT 0 NOT NULL,
    claim_place integer DEFAULT 0 NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C",
    claim_op text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    namespace text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    lane text NOT NULL COLLATE pg_catalog."C",
    mark text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='true', vacuum_truncate='false');


--
-- Name: tickonce_record_json_v4(public.tickonce_records); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_record_json_v4(r public.tickonce_records) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_array(
        r.job, r.key, r.version, r.lane, r.due_at, r.body, r.token, r.lease_until, r.claimed_at, r.mark
    )
$$;


--
-- Name: tickonce_renew_v4(text, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_renew_v4(_namespace text, _leases jsonb, _lease bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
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
        WHERE job_id = tickonce_job_id_v4(_namespace, l ->> 0) AND key = l ->> 1
            AND token = (l -> 2)::bigint AND lease_until <> 0
        FOR UPDATE
    ) r ON true;

    _until := tickonce_now_v4() + _lease;
    UPDATE tickonce_records SET lease_until = _until, wake = _until WHERE ctid = ANY (_held);
    RETURN coalesce(_lost, '[]');
END $$;


--
-- Name: tickonce_row_json_v4(public.tickonce_history); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_row_json_v4(h public.tickonce_history) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_array(h.job, h.key, h.status, h.at, h.seq, h.tick, h.body)
$$;


--
-- Name: tickonce_scan_v4(text, text, text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_scan_v4(_namespace text, _job text, _prefix text, _first text, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _found tickonce_records;
    _records json[] := '{}';
BEGIN
    FOR _found IN
        SELECT * FROM tickonce_records
        WHERE job_id = tickonce_job_id_v4(_namespace, _job) AND key >= _first ORDER BY key LIMIT _limit
    LOOP
        EXIT WHEN NOT starts_with(_found.key, _prefix);
        _records := _records || tickonce_record_json_v4(_found);
    END LOOP;
    RETURN to_json(_records);
END $$;


--
-- Name: tickonce_series_v4(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_series_v4(_namespace text, _job text) RETURNS TABLE(job_id bigint, status_id bigint, status text)
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE series AS (
        (
            SELECT h.job_id, h.status_id, h.status FROM tickonce_history h
            WHERE h.namespace_id = tickonce_id_v4(_namespace)
                AND h.job_id >= coalesce(tickonce_job_id_v4(_namespace, _job), -9223372036854775808)
            ORDER BY h.job_id, h.status_id LIMIT 1
        )
        UNION ALL
        SELECT following.* FROM series s, LATERAL (
            SELECT h.job_id, h.status_id, h.status FROM tickonce_history h
            WHERE h.namespace_id = tickonce_id_v4(_namespace) AND (h.job_id, h.status_id) > (s.job_id, s.status_id)
            ORDER BY h.job_id, h.status_id LIMIT 1
        ) following
        WHERE _job IS NULL OR s.job_id = tickonce_job_id_v4(_namespace, _job)
    )
    SELECT * FROM series s WHERE _job IS NULL OR s.job_id = tickonce_job_id_v4(_namespace, _job)
$$;


--
-- Name: tickonce_still_open_v4(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_still_open_v4(_transactions jsonb) RETURNS json
    LANGUAGE sql
    AS $$
    SELECT coalesce(json_agg(id), '[]') FROM jsonb_array_elements(_transactions) id
    WHERE NOT txid_visible_in_snapshot(id::bigint, txid_current_snapshot())
$$;


--
-- Name: tickonce_format; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tickonce_format (
    version integer NOT NULL
);


--
-- Name: tickonce_receipts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tickonce_receipts (
    expires_at bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    op text NOT NULL COLLATE pg_catalog."C",
    conflicts jsonb DEFAULT '[]'::jsonb NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');


--
-- Data for Name: tickonce_format; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tickonce_format VALUES (1);


--
-- Data for Name: tickonce_history; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tickonce_history VALUES (-7230975881814374441, -8685466860524351852, 1074881601875665359, 1799082600747, 3689654294806464, 1799082600747, 'report', 'default', 'tickonce:audit', 'trigger', '{"by":"ada","key":"","detail":"report@2027-01-04T17:10:00.747Z~trigger"}');
INSERT INTO public.tickonce_history VALUES (-7230975881814374441, 4673259437883810882, 7530623676682322871, 1799082600756, 3689654294806466, 1799082600747, '', 'default', 'report', 'succeeded', '[1,"trigger","w1",1799082600755,0,"trigger",null,{},null,1,null,null,null,null,null,null,"Europe/Paris",null]');
INSERT INTO public.tickonce_history VALUES (-7230975881814374441, -8476969172012026332, 7542162310655946840, 1799082600770, 3689654294806467, 1798761600000, 'bounced', 'default', 'mail', 'failed', '[1,"schedule","w1",1799082600769,0,"schedule","ZeroDivisionError: division by zero\n\nTraceback (most recent call last):\n  File \"<string>\", line 1, in <lambda>\nZeroDivisionError: division by zero",{"to":"ada"},null,1,null,null,null,null,null,null,"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-7230975881814374441, -8685466860524351852, -7563402479559726620, 1799082600783, 3689654294806468, 1799082600783, 'report', 'default', 'tickonce:audit', 'pause', '{"by":"ada","detail":"audit"}');
INSERT INTO public.tickonce_history VALUES (-7230975881814374441, -8685466860524351852, -7563402479559726620, 1799082600785, 3689654294806469, 1799082600785, 'mail', 'default', 'tickonce:audit', 'pause', '{"by":"ada","key":"acme","detail":"unpaid"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082601905, 1317166260290944, 1799082601902, 'beta', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082601905]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082601911, 1317166260290945, 1799082601906, 'broken', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082601911]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 580238222239046384, 7530623676682322871, 1799082601913, 1317166260290946, 1799082601902, 'beta', 'shop', 'transform', 'succeeded', '[1,"schedule","w1",1799082601913]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 580238222239046384, 7542162310655946840, 1799082601918, 1317166260290947, 1799082601906, 'broken', 'shop', 'transform', 'failed', '[1,"schedule","w1",1799082601918,0,"schedule","ValueError: declined transform/broken@2027-01-04T17:10:01.906Z",{"table":"broken"},null,1,null,null,null,null,null,["b372ce54d45c77717401",627],"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602006, 1317166260290948, 1799082602002, 'beta', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602006]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 580238222239046384, 7530623676682322871, 1799082602021, 1317166260290949, 1799082602002, 'beta', 'shop', 'transform', 'succeeded', '[1,"schedule","w1",1799082602021]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602128, 1317166260290950, 1799082602127, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602128]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602236, 1317166260290951, 1799082602227, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602236]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602328, 1317166260290952, 1799082602327, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602328]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602430, 1317166260290953, 1799082602427, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602430]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602528, 1317166260290954, 1799082602527, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602528]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602631, 1317166260290955, 1799082602627, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602631]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602728, 1317166260290956, 1799082602727, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602728]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602828, 1317166260290957, 1799082602827, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602828]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082602928, 1317166260290958, 1799082602927, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082602928]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603030, 1317166260290959, 1799082603027, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603030]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603128, 1317166260290960, 1799082603127, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603128]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603230, 1317166260290961, 1799082603227, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603230]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603328, 1317166260290962, 1799082603327, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603328]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603428, 1317166260290963, 1799082603427, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603428]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603528, 1317166260290964, 1799082603527, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603528]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603628, 1317166260290965, 1799082603627, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603628]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603728, 1317166260290966, 1799082603727, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603728]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603829, 1317166260290967, 1799082603827, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603829]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082603928, 1317166260290968, 1799082603927, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082603928]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082604028, 1317166260290969, 1799082604027, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082604028]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082604128, 1317166260290970, 1799082604127, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082604128]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082604228, 1317166260290971, 1799082604227, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082604228]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082604328, 1317166260290972, 1799082604327, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082604328]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082604428, 1317166260290973, 1799082604427, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082604428]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082604528, 1317166260290974, 1799082604527, 'busy', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082604528]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 8486495080762859248, 7530623676682322871, 1799082604576, 1317166260290975, 1799082604571, 'first', 'shop', 'call', 'succeeded', '[1,"schedule","w1",1799082604576]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 8486495080762859248, 7530623676682322871, 1799082604578, 1317166260290976, 1799082604573, 'second', 'shop', 'call', 'succeeded', '[1,"schedule","w1",1799082604578]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082604593, 1317166260290977, 1799082604593, 'news', 'shop', 'tickonce:audit', 'pause', '{"by":"ada"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082604600, 1317166260290978, 1799082604600, 'digest', 'shop', 'tickonce:audit', 'pause', '{"by":"ada","key":"caught up"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082604605, 1317166260290979, 1799082604605, 'digest', 'shop', 'tickonce:audit', 'pause', '{"by":"ada","key":"skipped"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -8425307237678736104, 1799082605614, 1317166260290980, 1799082605614, 'news', 'shop', 'tickonce:audit', 'resume', '{"by":"ada","detail":"catching up"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -8425307237678736104, 1799082605619, 1317166260290981, 1799082605619, 'digest', 'shop', 'tickonce:audit', 'resume', '{"by":"ada","key":"caught up","detail":"catching up"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -8425307237678736104, 1799082605624, 1317166260290982, 1799082605624, 'digest', 'shop', 'tickonce:audit', 'resume', '{"by":"ada","key":"skipped"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 4279375550407668691, 7530623676682322871, 1799082605728, 1317166260290983, 1799082605727, 'paid', 'shop', 'instalment', 'succeeded', '[1,"schedule","w1",1799082605728]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 4279375550407668691, 7530623676682322871, 1799082605828, 1317166260290984, 1799082605827, 'paid', 'shop', 'instalment', 'succeeded', '[1,"schedule","w1",1799082605828]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -159361845944467109, 7542162310655946840, 1799082606969, 1317166260290985, 1799082606967, 'acme', 'shop', 'invoice', 'failed', '[1,"schedule","w1",1799082606968,0,"schedule","ValueError: declined invoice/acme@2027-01-04T17:10:06.967Z",{"amount":5},null,1,null,null,null,null,null,["b372ce54d45c77717401",627],"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -159361845944467109, 7542162310655946840, 1799082607070, 1317166260290986, 1799082607067, 'acme', 'shop', 'invoice', 'failed', '[1,"schedule","w1",1799082607068,0,"schedule","ValueError: declined invoice/acme@2027-01-04T17:10:07.067Z",{"amount":5},null,1,null,null,null,null,null,["b372ce54d45c77717401",627],"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -159361845944467109, 7542162310655946840, 1799082607169, 1317166260290987, 1799082607167, 'acme', 'shop', 'invoice', 'failed', '[1,"schedule","w1",1799082607168,0,"schedule","ValueError: declined invoice/acme@2027-01-04T17:10:07.167Z",{"amount":5},null,1,null,null,null,null,null,["b372ce54d45c77717401",627],"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -159361845944467109, 7530623676682322871, 1799082607269, 1317166260290988, 1799082607267, 'acme', 'shop', 'invoice', 'succeeded', '[1,"schedule","w1",1799082607268]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 5424109091445084050, 7542162310655946840, 1799082607306, 1317166260290989, 1799082607301, 'dismissed', 'shop', 'dropped', 'failed', '[1,"schedule","w1",1799082607306,0,"schedule","ValueError: declined dropped/dismissed@2027-01-04T17:10:07.301Z",{},null,1,null,null,null,null,null,["b372ce54d45c77717401",627],"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 316136029766806874, -5715857716561191570, 1799082607306, 1317166260290990, 1799082607295, 'when', 'shop', 'picky', 'skipped', '[1,"schedule","w1",1799082607306,0,"schedule",null,{},"when",1,null,null,null,null,null,null,"",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 5424109091445084050, -5715857716561191570, 1799082607320, 1317166260290991, 1799082607301, 'dismissed', 'shop', 'dropped', 'skipped', '[0,"schedule","",null,0,"schedule",null,{},null,1,null,null,null,"dismissed",null,null,"",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, 2348075036398005086, 1799082607320, 1317166260290992, 1799082607320, 'dropped', 'shop', 'tickonce:audit', 'dismiss', '{"by":"ada","detail":"all failures: 1"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 5424109091445084050, -5715857716561191570, 1799082608331, 1317166260290993, 1799082607423, 'unscheduled', 'shop', 'dropped', 'skipped', '[0,"schedule","",null,0,"schedule",null,{},null,3,1799082607623,null,null,"unscheduled",null,null,"",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 5424109091445084050, -5715857716561191570, 1799082608334, 1317166260290994, 1799079007295, 'replaced', 'shop', 'dropped', 'skipped', '[0,"schedule","",null,0,"schedule",null,{},null,1,null,null,null,"replaced",null,null,"",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 5424109091445084050, -5715857716561191570, 1799082608338, 1317166260290995, 1799082607422, 'missed', 'shop', 'dropped', 'skipped', '[0,"schedule","w1",null,0,"schedule",null,{},"missed",2,1799082607522,null,null,null,null,null,"",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 5424109091445084050, 7530623676682322871, 1799082608339, 1317166260290996, 1799082607622, 'missed', 'shop', 'dropped', 'succeeded', '[1,"schedule","w1",1799082608339]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, 1919795998827394245, 7530623676682322871, 1799082612001, 1317166260290997, 1799082612000, 'billed', 'shop', 'billing', 'succeeded', '[1,"schedule","w1",1799082612001,0,"schedule",null,{},null,1,null,null,null,null,null,null,"UTC",null]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612518, 1317166260291002, 1799082612517, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612518]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612618, 1317166260291003, 1799082612617, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612618]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612718, 1317166260291004, 1799082612717, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612718]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612818, 1317166260291005, 1799082612817, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612818]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612918, 1317166260291006, 1799082612917, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612918]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613018, 1317166260291007, 1799082613017, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613018]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613118, 1317166260291008, 1799082613117, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613118]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613218, 1317166260291009, 1799082613217, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613218]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613318, 1317166260291010, 1799082613317, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613318]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613418, 1317166260291011, 1799082613417, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613418]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613518, 1317166260291012, 1799082613517, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613518]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613618, 1317166260291013, 1799082613617, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613618]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613718, 1317166260291014, 1799082613717, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613718]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613818, 1317166260291015, 1799082613817, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613818]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082613918, 1317166260291016, 1799082613917, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082613918]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082614018, 1317166260291017, 1799082614017, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082614018]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082614118, 1317166260291018, 1799082614117, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082614118]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082614218, 1317166260291019, 1799082614217, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082614218]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082614318, 1317166260291020, 1799082614317, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082614318]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082614418, 1317166260291021, 1799082614417, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082614418]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082614518, 1317166260291022, 1799082614517, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082614518]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612118, 1317166260290998, 1799082612117, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612118]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612218, 1317166260290999, 1799082612217, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612218]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612318, 1317166260291000, 1799082612317, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612318]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -7246159105745758867, 7530623676682322871, 1799082612418, 1317166260291001, 1799082612417, 'acme', 'shop', 'extract', 'succeeded', '[1,"schedule","w1",1799082612418]');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082615348, 3758083142419296, 1799082615348, 'remind', 'shop', 'tickonce:audit', 'pause', '{"by":"ada","key":"frozen","detail":"until 2999-01-01T00:00:00Z: on leave"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082615351, 3758083142419297, 1799082615351, 'frozen', 'shop', 'tickonce:audit', 'pause', '{"by":"ada","detail":"until 2999-01-01T00:00:00Z: audit"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082615353, 3758083142419298, 1799082615353, 'remind', 'shop', 'tickonce:audit', 'pause', '{"by":"ada","key":"thawed","detail":"until 2027-01-04T17:10:20.352Z: lunch"}');
INSERT INTO public.tickonce_history VALUES (-5618448647713663621, -8385413705500040757, -7563402479559726620, 1799082615354, 3758083142419299, 1799082615354, 'thawed', 'shop', 'tickonce:audit', 'pause', '{"by":"ada","detail":"until 2027-01-04T17:10:20.353Z: lunch"}');


--
-- Data for Name: tickonce_receipts; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tickonce_receipts VALUES (1799082720726, 'default', '26d7ae0a4168e251', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720729, 'default', 'f72947ba1adaa41e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720730, 'default', '9519aed04dcb181c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720731, 'default', '7cb5bc7f91433f83', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720736, 'default', '6f038d1036188595', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720748, 'default', '1e81deb8e6389ab2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720756, 'default', '429b8f0f5af5dd61', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720757, 'default', '57eedaf45de99c64', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720757, 'default', 'd3fe5215fbde8ed4', '[["report", ""]]');
INSERT INTO public.tickonce_receipts VALUES (1799082720759, 'default', 'a80b0ed7daac8a35', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720760, 'default', '68104e6eba40ea30', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720771, 'default', '29e55cc45cbd94a3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720783, 'default', 'ce0f31361c510e09', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720784, 'default', 'ab1f9ea9a9ef93e5', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720786, 'default', '51f3124dee69f600', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082720791, 'default', 'a6449fd07f485f75', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721762, 'shop', 'd3fd44d6bcc66068', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721765, 'shop', 'ab7c0e6c500c1fc6', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721769, 'shop', '369ad36093683b3b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721775, 'shop', '6e8c1c6fe5ad15cf', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721777, 'shop', '4282e1dec9fbdf92', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721781, 'shop', '988670b1973da62d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721791, 'shop', '399ed6fa959bd39f', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721803, 'shop', '95809f291c266af9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721807, 'shop', 'fed646733512098b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721906, 'shop', 'd555c638a4318caf', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721911, 'shop', 'c917581ac96f83be', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721913, 'shop', '08dc529607b18779', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721914, 'shop', '57446c9288ffb428', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721917, 'shop', '30e60171f9d986f6', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721918, 'shop', 'a07aa67ed189d33a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082721919, 'shop', 'caaae7c5b28b8fff', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722007, 'shop', '08e8b06f26efe946', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722013, 'shop', 'f060fe0398a1aa28', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722015, 'shop', 'afff195c30fcad01', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722021, 'shop', 'cd39ed3a8800fff1', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722023, 'shop', '3efed8f588b77493', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722025, 'shop', 'ca100b42c78cdbf6', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722027, 'shop', '3d7bcb6da768ef5f', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722128, 'shop', '4677020544240c41', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722130, 'shop', '887fe7b5392c9c57', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722132, 'shop', 'c9fafbc7073e1032', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722237, 'shop', 'a45bbff50c4c24f7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722242, 'shop', '9f2701d4eb3a6f7f', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722243, 'shop', '59aa32f85a9e9412', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722328, 'shop', '592be04554676ea8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722330, 'shop', 'db3e6a71461852fc', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722333, 'shop', '5c8cfb6d171b2718', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722430, 'shop', '11307c9aee0bd2c8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722434, 'shop', '53649b4dcb3ea4fc', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722435, 'shop', '6863b1fec2c6e30a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722529, 'shop', 'e2cc58e0fbad67c9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722530, 'shop', '2118e9a05c5e6436', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722531, 'shop', '6b6de0b92230ad76', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722631, 'shop', '9c9ff8a8eedf6515', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722633, 'shop', '41ba6c3f6e49711d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722635, 'shop', 'da077be005974cfd', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722728, 'shop', 'ee14e498e32cd990', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722730, 'shop', 'eb0c53e87d024c98', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722731, 'shop', '5570764f5562ec73', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722828, 'shop', '3735c6c7d7528ce4', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722830, 'shop', 'f0068700ff3fd4cb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722831, 'shop', '5aeb7f195d832b62', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722928, 'shop', '12e6c9a1ee311c49', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722930, 'shop', 'fb999db8547f4077', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082722931, 'shop', '55e98c6db7e13654', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723031, 'shop', '685c88f6d163b768', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723033, 'shop', '17de9faef4d0b804', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723035, 'shop', '0919055eb1d560d4', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723129, 'shop', '9cf35244f6ae8af2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723131, 'shop', '1439135ddf92a5e3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723132, 'shop', '6e750038be82fd8b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723231, 'shop', 'd8672578cbe12c6b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723237, 'shop', '63b91c58b2c343ee', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723239, 'shop', '5fb4bf85f8e40513', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723328, 'shop', '45eca43627028274', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723330, 'shop', '42f092a3dc52293d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723331, 'shop', '592105dffe6c1014', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723429, 'shop', 'ed680f9fbda05bb3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723431, 'shop', 'd45e10dd25616e6a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723432, 'shop', '942f8e1cff6c6d10', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723529, 'shop', '9c4b4e2f933e4985', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723531, 'shop', '565135d86f4186ed', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723531, 'shop', '158952a983e4571c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723629, 'shop', '8220c0ea47bc70a9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723631, 'shop', '12fe0f25f2908128', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723632, 'shop', 'f1405633e8c4b1ad', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723729, 'shop', '65ee7b1c24d93575', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723736, 'shop', 'f514700b621acfdc', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723737, 'shop', '5db54b66baa5bc3a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723830, 'shop', '644f62ddf4da0b9c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723832, 'shop', '4cca6c5d211b2651', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723833, 'shop', '3fece9daba8c5d16', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723929, 'shop', 'fc68b23527321039', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723931, 'shop', '0852a66b2796e83a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082723932, 'shop', 'b4cbb522e33f16dd', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724029, 'shop', 'dabe09b00ece1b00', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724030, 'shop', '98e655e7425d21d4', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724031, 'shop', '454ebc1856e859f0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724129, 'shop', 'e0382499b354f354', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724130, 'shop', 'b2195867cc8e0e00', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724131, 'shop', '743a57e8b2d2f1e3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724229, 'shop', '4fcc50f86ffc9abc', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724231, 'shop', 'a7f5a717cb7d6d8d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724329, 'shop', 'bebb4861257bab6e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724330, 'shop', '7c1d62af6d7ae21c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724429, 'shop', 'da83fa32a44c4ad5', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724430, 'shop', '9bf9052b7469c4c7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724529, 'shop', '7218bfc787f5a914', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724530, 'shop', '5e554fef8dd7d4ea', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724572, 'shop', 'c684cbd629848a99', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724573, 'shop', 'd0cd546310e8e19b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724574, 'shop', '99ddf061bbdf16e3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724576, 'shop', 'ba651f17b1719c34', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724577, 'shop', '163e3b98116eedda', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724578, 'shop', 'c99c881e97721172', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724579, 'shop', '9fe804f36c8c9eb8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724580, 'shop', '298110655039e374', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724582, 'shop', 'a7a57c6ff807aea9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724583, 'shop', '41b2ff5a3bb556eb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724594, 'shop', 'ab38ca859639ba69', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724597, 'shop', '0166da265f98f484', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729530, 'shop', 'f85d709d62a5dc76', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729531, 'shop', '4d4f0fed1c784ae8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729604, 'shop', 'e62dd692aa76dc8c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729607, 'shop', '2115a536d06eebc9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082730107, 'shop', '1626dece232ade36', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082730607, 'shop', '114679a8890a3d90', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082731104, 'shop', '43004e73747ebbc7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082731106, 'shop', '322eb730f5a0f3f0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082731607, 'shop', '1e785f3c7d0858bd', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082731671, 'shop', 'd33f452cc9bcfd19', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732018, 'shop', '0bcead9677e49d26', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732106, 'shop', '160c8274d4ce7e86', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732118, 'shop', '4054b74e08bf7716', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732120, 'shop', '601952e64016c983', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732121, 'shop', 'c57f251aa4d57fe6', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732219, 'shop', '09cefc8f940637e7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732220, 'shop', '084b088c62e7823f', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732221, 'shop', '61c4478ec0d632b0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732319, 'shop', '7055cda7b5d4d3b7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732320, 'shop', '951d7f6364fbc0a9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732321, 'shop', '994d023fcaac7b74', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732419, 'shop', '0f6a7b5a3de0c8ef', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732420, 'shop', 'fe650333756ad363', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732421, 'shop', 'faa045f775d50194', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724585, 'shop', '9fa4476533172ebb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724587, 'shop', '2abdb5040f1abb28', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724591, 'shop', 'd30c5bf71b2abd90', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724593, 'shop', '1ae683f0d4c5d157', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724595, 'shop', 'a24e2fee59385dc4', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724597, 'shop', '60cc6f65994fde18', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724600, 'shop', '7d0a4bbb23b19833', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724601, 'shop', '9280b591324bc3b9', '[["digest", "caught up"]]');
INSERT INTO public.tickonce_receipts VALUES (1799082724603, 'shop', 'bfbe4e4e9dfc4db9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724605, 'shop', '4343de6094495292', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724606, 'shop', '3c44070c0d45f200', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724607, 'shop', 'a29136e173d29a3b', '[["digest", "skipped"]]');
INSERT INTO public.tickonce_receipts VALUES (1799082724608, 'shop', '4f4b0a326bb83f02', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725100, 'shop', '7d769b738ab5dd73', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725590, 'shop', 'c93f8a67f272394b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725601, 'shop', 'ebe757e5101c9526', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725615, 'shop', '2658beda4d327b5e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725620, 'shop', 'b940702fcbbb73f5', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725625, 'shop', 'ed139b97d1eec80d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725627, 'shop', 'f35801d132fd16f2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725630, 'shop', '415d3b45300c9154', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725730, 'shop', 'bc088689d8cb7fa2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725829, 'shop', 'be534cd0a0861a91', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082726104, 'shop', '057cfb4632c4d95c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082726597, 'shop', 'cbd9fb178e4f5168', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082726604, 'shop', 'fc03724ae0b093c2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082726861, 'shop', '857d373a4c93b336', '[["sync", "moved"]]');
INSERT INTO public.tickonce_receipts VALUES (1799082726865, 'shop', '964099c9541abcca', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082726867, 'shop', 'b455d7753d1caf5b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082726970, 'shop', '06901134b3b61fb5', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727071, 'shop', 'e8c7f7267c498a6c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727105, 'shop', '16de25510414549b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727171, 'shop', 'bb14e44d2bd8ff00', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727270, 'shop', 'b334f5653b1fa687', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727292, 'shop', '00ccdbd734f4b960', '[["invoice", "acme"]]');
INSERT INTO public.tickonce_receipts VALUES (1799082727295, 'shop', 'db5292583ef007bb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727296, 'shop', 'df34ddfdaf35b421', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727301, 'shop', '943b3f17e1cc11fa', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727322, 'shop', 'd68ae77804ab21c8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728336, 'shop', 'a616bd16489c6514', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729107, 'shop', '9ba772458703bd25', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729230, 'shop', '0329c09914c54718', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729231, 'shop', '72662b1d6daaf587', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729330, 'shop', 'a64e10195c737b19', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729331, 'shop', '9fda93c531590ed2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729430, 'shop', '7c3a2e110a8c8cf8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082729431, 'shop', '34892d7ae532b69d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732002, 'shop', '70da6ea7876d9c08', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732017, 'shop', '0df72fb93a26a567', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732519, 'shop', '6a52ca104214e5eb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732521, 'shop', '6c9705127d0cb4e0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732521, 'shop', '422dc0afb85b9600', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732604, 'shop', '28339a6ecb20a3be', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732606, 'shop', 'b57dcbef201acf57', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732618, 'shop', '0d0396dc931dc8b3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732620, 'shop', '2e7a44b8afb5524b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732620, 'shop', 'ced0312b9c386b53', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732718, 'shop', '18de00d0dfe72a63', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732720, 'shop', 'a75e1aee1c1aa724', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732721, 'shop', '2ac567a80f9f77cb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732819, 'shop', '8a812a6ef7786e02', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732820, 'shop', 'b184108c31e526eb', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732821, 'shop', '06ffe08d769162a0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732918, 'shop', '321369b0babb37ab', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732920, 'shop', 'f6924048497ebdbe', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082732921, 'shop', '30c6e11fc8e4ce9d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733019, 'shop', 'af4975ee9947aefe', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733020, 'shop', '285deaba7de25a22', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733021, 'shop', 'd409b06303d09b5e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733107, 'shop', '8864e1b524a93df7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733118, 'shop', '7d9588ff35b56414', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733120, 'shop', '979e6ff398c4b51a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733121, 'shop', 'b1cfcec8a2bc49cd', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733219, 'shop', '8e8c21547b17aec7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733221, 'shop', '6fc243f7ec32c4e2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733221, 'shop', '9096b6d791f63570', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733319, 'shop', '973b3993de0bc7f9', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733320, 'shop', 'e78f729d43fafefe', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733321, 'shop', '142b865c6c463c8a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733419, 'shop', 'fc1081eb368fdc4d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733420, 'shop', '6498d2d723ac3d3f', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733421, 'shop', 'b164a9f9bff1bd4b', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733519, 'shop', '8222428743fcf29e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733520, 'shop', '36488a0b610e8b8a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733521, 'shop', 'd76ac2f79fb238ff', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733606, 'shop', '295988bb220b5d10', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733618, 'shop', 'cfa36ed130e0e87c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733620, 'shop', 'd673532589c4698d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733620, 'shop', 'c378a588d2a69f5c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733719, 'shop', 'a3f34c8afd7a9918', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733720, 'shop', '8a959d7e7e1d3501', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733721, 'shop', '6722776b29a47bf7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733819, 'shop', 'bbf10339f0a209a1', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733820, 'shop', '13cbcc394a8d9668', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733821, 'shop', '16bee2ad0836ed41', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733919, 'shop', '93b96835c6ee4d5c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733920, 'shop', '5278dadb0e5a3e1e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082733921, 'shop', '1b95592209c83915', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734019, 'shop', '39db3d6cb5e1a243', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734020, 'shop', '665a78cbd8cb4b72', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734021, 'shop', '1dbadb85468c3d5d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734104, 'shop', 'e69da59498afb1a1', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734106, 'shop', 'efcbe86e17e5fc93', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734118, 'shop', 'e6b95f5d35b77834', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734120, 'shop', '6fe0de86c7711894', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734219, 'shop', '20f6b6b29a56bbbf', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734220, 'shop', '2d0883b398a2d7dd', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734318, 'shop', 'b761b860e336a5a8', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734320, 'shop', 'a68cd90f45abc6a3', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734419, 'shop', 'dd8abc2f828095f7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734421, 'shop', 'e582a4226fa6a092', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734519, 'shop', 'bc89d69b8ac46981', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734520, 'shop', '7e656667a7f371ac', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734522, 'shop', '066b47451c265ab0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082724598, 'shop', '4bcd05cf27597fe4', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082725619, 'shop', 'daac919112424fbc', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727307, 'shop', '3b9c317b7e754d1e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727321, 'shop', 'daf234d1c66851de', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727323, 'shop', '7c61ce98c67b7035', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727324, 'shop', '9f3f78ab809b87d0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727326, 'shop', '4aad62b7ae76357e', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727601, 'shop', '800cfec7874b3e7a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082727605, 'shop', 'f2027dc3d851d475', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728106, 'shop', '20322937a674128d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728332, 'shop', '807c117183911ef5', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728333, 'shop', '8ab68efc7a7cf6db', '[["dropped", "replaced"]]');
INSERT INTO public.tickonce_receipts VALUES (1799082728334, 'shop', '4ae926e6488ae565', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728340, 'shop', '7e5af291902bc07c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728345, 'shop', '2be4fc87cb1ae89d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728346, 'shop', '51ee166e18686c19', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728602, 'shop', '940e1172b0055d1a', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082728607, 'shop', '8e24813b1ca08384', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734607, 'shop', '84228ecbb61f4207', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082734623, 'shop', 'ac6b8ed59901e223', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735341, 'shop', 'f3d2cb32f505dd49', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735342, 'shop', '5ac01d876738686d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735343, 'shop', 'a041e527561fb5b7', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735343, 'shop', '10df8ed1ef311f19', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735346, 'shop', '331fe1cd96eccaa5', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735349, 'shop', '5bc1546561abaf38', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735351, 'shop', 'ee41f430c4dfd151', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735353, 'shop', 'dcdba33ba4496a95', '[]');
INSERT INTO public.tickonce_receipts VALUES (1799082735354, 'shop', 'afcf1e1a4e9c47e7', '[]');


--
-- Data for Name: tickonce_records; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tickonce_records VALUES (-1044059639222606998, -7230975881814374441, -7868595068789108727, 253402300800000, 253402300800000, 0, 0, 0, 0, 'w1', '26d7ae0a4168e251', '', 'default', 'tickonce:manifests', 'tickonce:manifests', '', '{"digests":{"report":"0bc6220b452d3b67","mail":"e6fe517630685889","export":"e6fe517630685889","tickonce:cleanup":"93d0823f0d449ec7"},"excluded":[]}');
INSERT INTO public.tickonce_records VALUES (-7750796343288210450, -7230975881814374441, -1850990886091877216, 1799082660730, 1799082660730, 0, 0, 0, 0, '', '7cb5bc7f91433f83', '', 'default', 'tickonce:cleanup', 'tickonce:cleanup', '', '{"next":1799082660730,"timetable":"every 1m;tz=UTC","anchor":1799082600730,"declared":"every 1m;tz=UTC"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'export', '7cb5bc7f91433f83', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'mail', '7cb5bc7f91433f83', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'report', '7cb5bc7f91433f83', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"timetable":"daily 04:11;tz=Europe/Paris","rules":{"missed":"all","grace":60000,"backoff":10000},"tags":["billing"]},"digest":"0bc6220b452d3b67"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'tickonce:cleanup', '7cb5bc7f91433f83', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"timetable":"every 1m;tz=UTC","rules":{},"description":"Prunes history, and forgets dead workers and long-dormant jobs.","pool":"built_in"},"digest":"93d0823f0d449ec7"}');
INSERT INTO public.tickonce_records VALUES (-3244812020082861051, -7230975881814374441, -8227689798012781428, 1799082600798, 1799082600798, 0, 0, 0, 0, '001799082600798000000009544417600602f115ce5', '000000009544417600602f115ce5', '', 'default', 'tickonce:inbox', 'tickonce:inbox', '', '{"job":"mail","key":"later","plan":{"at":32472144000000,"args":{"to":"grace"}},"spread":-1}');
INSERT INTO public.tickonce_records VALUES (-4433586970071035813, -5618448647713663621, -7868595068789108727, 253402300800000, 253402300800000, 0, 0, 0, 0, 'w1', 'd3fd44d6bcc66068', '', 'shop', 'tickonce:manifests', 'tickonce:manifests', '', '{"digests":{"extract":"75dcdf15293c6e1f","transform":"7a4d5b07f9d1dec7","load":"5bf5c07b04dbd41e","call":"ef97e77b8c8d6b11","render":"e3a04a5cc8647499","remind":"e6fe517630685889","frozen":"e6fe517630685889","thawed":"e6fe517630685889","digest":"e6fe517630685889","news":"e6fe517630685889","instalment":"75dcdf15293c6e1f","sync":"75dcdf15293c6e1f","invoice":"75dcdf15293c6e1f","crawl":"da9d52559657c9cc","picky":"e6fe517630685889","dropped":"e6fe517630685889","billing":"75dcdf15293c6e1f","welcome":"e6fe517630685889","tickonce:cleanup":"93d0823f0d449ec7"},"excluded":[]}');
INSERT INTO public.tickonce_records VALUES (4673259437883810882, -7230975881814374441, 5926434810905552368, 1799118660000, 1799118660000, 1799082600752872, 0, 0, 1, '', '68104e6eba40ea30', '4dc15d3090b05026', 'default', 'report', 'report', '', '{"next":1799118660000,"timetable":"daily 04:11;tz=Europe/Paris","tz":"Europe/Paris","anchor":1799082600730,"watermark":1799082600747,"state":{"cursor":7},"declared":"daily 04:11;tz=Europe/Paris","last_trigger":1799082600747}');
INSERT INTO public.tickonce_records VALUES (7202112413480658794, -7230975881814374441, 8033486745212061385, 1799082630771, 1798761600000, 1799082600771012, 1799082630771, 1799082600771, 1, 'big', '13fbea4c10b593dc', '13fbea4c10b593dc', 'default', 'export', 'export', '{"op":"13fbea4c10b593dc","worker":"w1","rules":{"grace":60000,"backoff":10000,"edition":2}}', '{"next":1798761600000}');
INSERT INTO public.tickonce_records VALUES (-8476969172012026332, -7230975881814374441, 9169632061726537264, 1799687400770, 1799687400770, 1799082600766563, 0, 0, 1, 'bounced', '29e55cc45cbd94a3', '7e1350944dc1240a', 'default', 'mail', 'mail	failing	spent', '', '{"args":{"to":"ada"},"trouble":{"kind":"failing","at":1799082600770,"tick":1798761600000,"origin":"schedule","error":"ZeroDivisionError: division by zero"}}');
INSERT INTO public.tickonce_records VALUES (6271486065117542106, -7230975881814374441, -5287196255519722388, 0, 0, 0, 0, 0, 0, '', 'ab1f9ea9a9ef93e5', '', 'default', 'tickonce:control', 'tickonce:control', '', '{"jobs":{"report":[{"since":1799082600783,"reason":"audit"}]}}');
INSERT INTO public.tickonce_records VALUES (-8476969172012026332, -7230975881814374441, -5625640706782554878, 253402300800000, 253402300800000, 0, 0, 0, 0, 'acme', '51f3124dee69f600', '', 'default', 'mail', 'mail', '', '{"next":1799107200000,"args":{"to":"acme"},"timetable":"cron 0 9 * * 1-5;tz=Asia/Tokyo;between=08:00-10:00","tz":"Asia/Tokyo","anchor":1799082600782,"pauses":[{"since":1799082600785,"reason":"unpaid"}]}');
INSERT INTO public.tickonce_records VALUES (7691872491250854392, -7230975881814374441, 3764284903767304874, 253402300800000, 253402300800000, 0, 0, 0, 0, 'w1', 'a6449fd07f485f75', '', 'default', 'tickonce:workers', 'tickonce:workers', '', '{"host":"host","pid":9387,"release":"0.2.0.dev0","started_at":1799082600729,"seen_at":1799082600789,"expires_at":1799082631789,"manifest":"de7e470b9d4cabff","concurrency":100,"threads":16,"processes":2}');
INSERT INTO public.tickonce_records VALUES (1843732304592828066, -5618448647713663621, -6478757305661882123, 253402300800000, 253402300800000, 0, 0, 0, 0, '', '6e8c1c6fe5ad15cf', '', 'shop', 'tickonce:steps', 'tickonce:control	tickonce:steps', '', '{"transform":"extract","load":"transform"}');
INSERT INTO public.tickonce_records VALUES (-8566346089110305, -5618448647713663621, -1850990886091877216, 1799082661780, 1799082661780, 0, 0, 0, 0, '', '988670b1973da62d', '', 'shop', 'tickonce:cleanup', 'tickonce:cleanup', '', '{"next":1799082661780,"timetable":"every 1m;tz=UTC","anchor":1799082601780,"declared":"every 1m;tz=UTC"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'billing', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000}},"digest":"75dcdf15293c6e1f"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'call', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000},"limit":{"key":"partner","starts":2,"window":2678400000}},"digest":"ef97e77b8c8d6b11"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'crawl', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"overlap":true,"backoff":10000}},"digest":"da9d52559657c9cc"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'digest', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'dropped', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'extract', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000}},"digest":"75dcdf15293c6e1f"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'frozen', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'instalment', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000}},"digest":"75dcdf15293c6e1f"}');
INSERT INTO public.tickonce_records VALUES (8321653609231886421, -5618448647713663621, -5287196255519722388, 0, 0, 0, 0, 0, 0, '', 'afcf1e1a4e9c47e7', '', 'shop', 'tickonce:control', 'tickonce:control', '', '{"jobs":{"news":[{"since":1799082605614,"until":1799082605614,"reason":"1799082604593"}],"frozen":[{"since":1799082615351,"reason":"\t32472144000000\taudit"}],"thawed":[{"since":1799082615354,"reason":"\t1799082620353\tlunch"}]}}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'invoice', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000}},"digest":"75dcdf15293c6e1f"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'load', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000},"after":"transform"},"digest":"5bf5c07b04dbd41e"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'news', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'picky', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'remind', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'render', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000},"limit":{"key":"\trender","running":1}},"digest":"e3a04a5cc8647499"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'sync', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000}},"digest":"75dcdf15293c6e1f"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'thawed', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'tickonce:cleanup', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"timetable":"every 1m;tz=UTC","rules":{},"description":"Prunes history, and forgets dead workers and long-dormant jobs.","pool":"built_in"},"digest":"93d0823f0d449ec7"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'transform', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"missed":"all","grace":60000,"backoff":10000},"after":"extract"},"digest":"7a4d5b07f9d1dec7"}');
INSERT INTO public.tickonce_records VALUES (-5151809413173820239, -5618448647713663621, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'welcome', '988670b1973da62d', '', 'shop', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (-7246159105745758867, -5618448647713663621, -8135630758251427423, 253402300800000, 253402300800000, 1799082601908038, 0, 0, 1, 'broken', '57446c9288ffb428', '151e9fc0ff7cd445', 'shop', 'extract', 'extract	spent', '', '{"args":{"table":"broken"},"timetable":"every 100ms;tz=UTC;times=1","anchor":1799082601806,"previous":1799082601906,"watermark":1799082601906}');
INSERT INTO public.tickonce_records VALUES (8994098059759569896, -5618448647713663621, -4068127344773886708, 253402300800000, 253402300800000, 0, 0, 0, 0, 'transform	failed	b372ce54d45c77717401', 'caaae7c5b28b8fff', '', 'shop', 'tickonce:tracebacks', 'tickonce:control	tickonce:tracebacks', '', '"\u0001\n\nTraceback (most recent call last):\n  File \"app.py\", line 6, in handle\n\u0001\nThe bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. That is all."');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, 4320381931716972513, 253402300800000, 253402300800000, 1799082601917903, 0, 0, 1, 'broken', 'caaae7c5b28b8fff', '9d0319806fd1b573', 'shop', 'transform', 'transform	failing	spent', '', '{"args":{"table":"broken"},"trouble":{"kind":"failing","at":1799082601918,"tick":1799082601906,"origin":"schedule","error":"ValueError: declined transform/broken@2027-01-04T17:10:01.906Z"},"overlaps":true,"steps":{"received":["broken\t 001799082601911.1799082601908038.1799082601906"],"keep_until":1799086201911}}');
INSERT INTO public.tickonce_records VALUES (-7246159105745758867, -5618448647713663621, -8135630758251427423, 253402300800000, 253402300800000, 1799082602004174, 0, 0, 1, 'beta', '08e8b06f26efe946', 'c70777e4c87e8fba', 'shop', 'extract', 'extract	spent', '', '{"args":{"table":"beta"},"timetable":"every 100ms;tz=UTC;times=2","anchor":1799082601802,"previous":1799082602002,"watermark":1799082602002}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, 7197684976643247078, 1799086202006, 1799086202006, 1799082602015995, 0, 0, 1, 'beta', 'cd39ed3a8800fff1', 'd939e10415a84c83', 'shop', 'transform', 'transform	spent', '', '{"watermark":1799082602002,"overlaps":true,"steps":{"received":["beta\t 001799082602006.1799082602004174.1799082602002"],"keep_until":1799086202006}}');
INSERT INTO public.tickonce_records VALUES (6553409474928708311, -5618448647713663621, 2492794541127980986, 1799082601913, 1799082601913, 0, 0, 0, 0, 'beta', '3efed8f588b77493', '', 'shop', 'load', 'load', '', '{"overlaps":true,"steps":{"waiting":[{"tick":1799082601902,"args":{"table":"beta"},"not_before":1799082601913,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602002,"args":{"table":"beta"},"previous":1799082601902,"not_before":1799082602021,"route":[["load","transform"],["transform","extract"]]}],"received":["beta\t 001799082602021.1799082602015995.1799082602002"],"keep_until":1799086202021}}');
INSERT INTO public.tickonce_records VALUES (-4654742040706572526, -5618448647713663621, -4523843866923571941, 1799082604591, 1799082604591, 0, 0, 0, 0, 'second', 'd30c5bf71b2abd90', '', 'shop', 'render', 'render', '', '{"next":1799082604591}');
INSERT INTO public.tickonce_records VALUES (-1258653323300834819, -5618448647713663621, 6923643190404694135, 1799082604694, 1799082604694, 0, 0, 0, 0, 'caught up', 'a24e2fee59385dc4', '', 'shop', 'news', 'news', '', '{"next":1799082604694,"timetable":"every 100ms;tz=UTC;times=3","anchor":1799082604594}');
INSERT INTO public.tickonce_records VALUES (-2367804042105920954, -5618448647713663621, -1567934819348130025, 1799082605619, 1799082605619, 0, 0, 0, 0, 'caught up', 'b940702fcbbb73f5', '', 'shop', 'digest', 'digest', '', '{"next":1799082604702,"timetable":"every 100ms;tz=UTC;times=3","anchor":1799082604602,"pauses":[{"since":1799082605619,"until":1799082605619,"reason":"1799082604600"}]}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 253402300800000, 253402300800000, 1799082609528878, 0, 0, 1, 'busy	 001799082604528.1799082604527745.1799082604527', '4d4f0fed1c784ae8', '801caab2cc2fa643', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082604527,"args":{"table":"busy"},"previous":1799082604427,"not_before":1799082604528,"route":[["load","transform"],["transform","extract"]]}],"has_letters":true,"keep_until":1799086204528}}');
INSERT INTO public.tickonce_records VALUES (-7246159105745758867, -5618448647713663621, -8135630758251427423, 253402300800000, 253402300800000, 1799082604527745, 0, 0, 1, 'busy', '7218bfc787f5a914', '30620a4200e85342', 'shop', 'extract', 'extract	spent', '', '{"args":{"table":"busy"},"timetable":"every 100ms;tz=UTC;times=25","anchor":1799082602027,"previous":1799082604527,"watermark":1799082604527}');
INSERT INTO public.tickonce_records VALUES (8486495080762859248, -5618448647713663621, 4310951236393709974, 1799082604581, 1799082604581, 0, 0, 0, 0, 'third', 'a7a57c6ff807aea9', '', 'shop', 'call', 'call', '', '{"next":1799082604581}');
INSERT INTO public.tickonce_records VALUES (7499683001239487251, -5618448647713663621, -6956577824058841891, 1799082605729, 1799082605729, 0, 0, 0, 0, 'moved', '964099c9541abcca', '', 'shop', 'sync', 'sync', '', '{"next":32472176400000,"timetable":"daily 09:00;tz=UTC;starting=2999-01-01T00:00:00Z","anchor":1799082606864,"owed":[{"timetable":"every 100ms;tz=UTC;times=3","anchor":1799082605629,"first":1799082605729,"last":1799082605929}]}');
INSERT INTO public.tickonce_records VALUES (-2367804042105920954, -5618448647713663621, -1567934819348130025, 1799082605624, 1799082605624, 0, 0, 0, 0, 'skipped', 'ed139b97d1eec80d', '', 'shop', 'digest', 'digest', '', '{"next":1799082604707,"timetable":"every 100ms;tz=UTC;times=3","anchor":1799082604607,"pauses":[{"since":1799082604605,"until":1799082605624}]}');
INSERT INTO public.tickonce_records VALUES (4279375550407668691, -5618448647713663621, 4796823211467296301, 253402300800000, 253402300800000, 1799082605828113, 0, 0, 1, 'paid', 'be534cd0a0861a91', 'e8e9f33edbc6cdcc', 'shop', 'instalment', 'instalment	spent', '', '{"timetable":"every 100ms;tz=UTC;times=2","anchor":1799082605627,"previous":1799082605827,"watermark":1799082605827}');
INSERT INTO public.tickonce_records VALUES (8994098059759569896, -5618448647713663621, -4068127344773886708, 253402300800000, 253402300800000, 0, 0, 0, 0, 'invoice	failed	b372ce54d45c77717401', '06901134b3b61fb5', '', 'shop', 'tickonce:tracebacks', 'tickonce:control	tickonce:tracebacks', '', '"\u0001\n\nTraceback (most recent call last):\n  File \"app.py\", line 6, in handle\n\u0001\nThe bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. That is all."');
INSERT INTO public.tickonce_records VALUES (-159361845944467109, -5618448647713663621, -2419196746168235949, 253402300800000, 253402300800000, 0, 0, 0, 0, 'acme	!1799082606967', 'e8c7f7267c498a6c', '', 'shop', 'invoice', 'invoice	failing	spent', '', '{"args":{"amount":5},"timetable":"every 100ms;tz=UTC;times=4","trouble":{"kind":"failing","at":1799082606969,"tick":1799082606967,"origin":"schedule","error":"ValueError: declined invoice/acme@2027-01-04T17:10:06.967Z"}}');
INSERT INTO public.tickonce_records VALUES (-159361845944467109, -5618448647713663621, -2419196746168235949, 253402300800000, 253402300800000, 0, 0, 0, 0, 'acme	!1799082607067', 'bb14e44d2bd8ff00', '', 'shop', 'invoice', 'invoice	failing	spent', '', '{"args":{"amount":5},"timetable":"every 100ms;tz=UTC;times=4","trouble":{"kind":"failing","at":1799082607070,"tick":1799082607067,"origin":"schedule","error":"ValueError: declined invoice/acme@2027-01-04T17:10:07.067Z"}}');
INSERT INTO public.tickonce_records VALUES (-159361845944467109, -5618448647713663621, -2419196746168235949, 253402300800000, 253402300800000, 0, 0, 0, 0, 'acme	!1799082607167', 'b334f5653b1fa687', '', 'shop', 'invoice', 'invoice	failing	spent', '', '{"args":{"amount":5},"timetable":"every 100ms;tz=UTC;times=4","trouble":{"kind":"failing","at":1799082607169,"tick":1799082607167,"origin":"schedule","error":"ValueError: declined invoice/acme@2027-01-04T17:10:07.167Z"}}');
INSERT INTO public.tickonce_records VALUES (-159361845944467109, -5618448647713663621, -501908073348811874, 32472176400000, 32472176400000, 1799082607268139, 0, 0, 1, 'acme', 'db5292583ef007bb', 'aa8bfd88d6df936f', 'shop', 'invoice', 'invoice', '', '{"next":32472176400000,"args":{"amount":6},"timetable":"daily 09:00;tz=UTC;starting=2999-01-01T00:00:00Z","anchor":1799082607294,"previous":1799082607267,"watermark":1799082607267,"overlaps":true}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 253402300800000, 253402300800000, 1799082609428752, 0, 0, 1, 'busy	 001799082604428.1799082604427788.1799082604427', '34892d7ae532b69d', '22d9d5c7e4afd026', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082604427,"args":{"table":"busy"},"previous":1799082604327,"not_before":1799082604428,"route":[["load","transform"],["transform","extract"]]}],"has_letters":true,"keep_until":1799086204428}}');
INSERT INTO public.tickonce_records VALUES (-4654742040706572526, -5618448647713663621, -4523843866923571941, 1799082624261, 1799082604582, 1799082604587750, 1799082624261, 1799082604587, 1, 'first', '17a9e4c03659f8cf', '17a9e4c03659f8cf', 'shop', 'render', 'render', '{"op":"17a9e4c03659f8cf","worker":"w1","rules":{"grace":60000,"backoff":10000,"edition":2}}', '{"next":1799082604582}');
INSERT INTO public.tickonce_records VALUES (-7246159105745758867, -5618448647713663621, -8135630758251427423, 253402300800000, 253402300800000, 1799082614517864, 0, 0, 1, 'acme', 'bc89d69b8ac46981', '643467715b00e0fd', 'shop', 'extract', 'extract	spent', '', '{"args":{"table":"acme"},"timetable":"every 100ms;tz=UTC;times=25","anchor":1799082612017,"previous":1799082614517,"watermark":1799082614517}');
INSERT INTO public.tickonce_records VALUES (-7457039391698725756, -5618448647713663621, -8548897464923653419, 253402300800000, 253402300800000, 0, 0, 0, 0, '	render', '84228ecbb61f4207', '', 'shop', 'tickonce:limits', 'tickonce:control	tickonce:limits	limit::render', '', '{"workers":{"w1":{"until":1799082624606,"permits":1,"jobs":["render"],"hungry_until":1799082617606,"served_at":1799082604586,"life":"ba17808940d4e95e"}}}');
INSERT INTO public.tickonce_records VALUES (1919795998827394245, -5618448647713663621, 8922632215360667874, 1801439940000, 1801439940000, 0, 0, 0, 0, 'unbilled', '2be4fc87cb1ae89d', '', 'shop', 'billing', 'billing', '', '{"next":1801439940000,"timetable":"monthly last 23:59;tz=UTC","anchor":1799082608344}');
INSERT INTO public.tickonce_records VALUES (8994098059759569896, -5618448647713663621, -4068127344773886708, 253402300800000, 253402300800000, 0, 0, 0, 0, 'dropped	failed	b372ce54d45c77717401', '3b9c317b7e754d1e', '', 'shop', 'tickonce:tracebacks', 'tickonce:control	tickonce:tracebacks', '', '"\u0001\n\nTraceback (most recent call last):\n  File \"app.py\", line 6, in handle\n\u0001\nThe bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. The bank says no. That is all."');
INSERT INTO public.tickonce_records VALUES (5424109091445084050, -5618448647713663621, 1501520354096057423, 32472144000000, 32472144000000, 0, 0, 0, 0, 'replaced', '4ae926e6488ae565', '', 'shop', 'dropped', 'dropped', '', '{"next":32472144000000}');
INSERT INTO public.tickonce_records VALUES (-7457039391698725756, -5618448647713663621, 661934781179479174, 253402300800000, 253402300800000, 0, 0, 0, 0, 'partner', 'e69da59498afb1a1', '', 'shop', 'tickonce:limits', 'tickonce:control	tickonce:limits	limit:partner', '', '{"workers":{"w1":{"until":1799082617103,"jobs":["call"],"hungry_until":1799082617103,"life":"64234523d55a2346"}},"starts":[[1799082604578,1],[1799082604579,1]],"window":2678400250}');
INSERT INTO public.tickonce_records VALUES (5424109091445084050, -5618448647713663621, 5067921166674710469, 253402300800000, 253402300800000, 1799082608338148, 0, 0, 1, 'missed', '7e5af291902bc07c', '5913598d236f6ede', 'shop', 'dropped', 'dropped	spent', '', '{"timetable":"every 100ms;tz=UTC;times=3","anchor":1799082607322,"previous":1799082607622,"watermark":1799082607622}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -4428614330544415522, 1799082624261, 1799082602236, 1799082602131329, 1799082624261, 1799082602131, 1, 'busy', 'f85d709d62a5dc76', '3085e9b1e446e55e', 'shop', 'transform', 'transform', '{"op":"3085e9b1e446e55e","worker":"w1","rules":{"missed":"all","grace":60000,"backoff":10000,"edition":2,"route":[["load","transform"]]}}', '{"running":{"tick":1799082602127,"args":{"table":"busy"},"not_before":1799082602128,"claim":"3085e9b1e446e55e","worker":"w1","started_at":1799082602131,"route":[["load","transform"],["transform","extract"]]},"pinned":true,"overlaps":true,"steps":{"waiting":[{"tick":1799082602227,"args":{"table":"busy"},"previous":1799082602127,"not_before":1799082602236,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602327,"args":{"table":"busy"},"previous":1799082602227,"not_before":1799082602328,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602427,"args":{"table":"busy"},"previous":1799082602327,"not_before":1799082602430,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602527,"args":{"table":"busy"},"previous":1799082602427,"not_before":1799082602528,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602627,"args":{"table":"busy"},"previous":1799082602527,"not_before":1799082602631,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602727,"args":{"table":"busy"},"previous":1799082602627,"not_before":1799082602728,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602827,"args":{"table":"busy"},"previous":1799082602727,"not_before":1799082602828,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082602927,"args":{"table":"busy"},"previous":1799082602827,"not_before":1799082602928,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603027,"args":{"table":"busy"},"previous":1799082602927,"not_before":1799082603030,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603127,"args":{"table":"busy"},"previous":1799082603027,"not_before":1799082603128,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603227,"args":{"table":"busy"},"previous":1799082603127,"not_before":1799082603230,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603327,"args":{"table":"busy"},"previous":1799082603227,"not_before":1799082603328,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603427,"args":{"table":"busy"},"previous":1799082603327,"not_before":1799082603428,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603527,"args":{"table":"busy"},"previous":1799082603427,"not_before":1799082603528,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603627,"args":{"table":"busy"},"previous":1799082603527,"not_before":1799082603628,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603727,"args":{"table":"busy"},"previous":1799082603627,"not_before":1799082603728,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603827,"args":{"table":"busy"},"previous":1799082603727,"not_before":1799082603829,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082603927,"args":{"table":"busy"},"previous":1799082603827,"not_before":1799082603928,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082604027,"args":{"table":"busy"},"previous":1799082603927,"not_before":1799082604028,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082604127,"args":{"table":"busy"},"previous":1799082604027,"not_before":1799082604128,"route":[["load","transform"],["transform","extract"]]}],"has_letters":true,"keep_until":1799086204128}}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 253402300800000, 253402300800000, 1799082609228930, 0, 0, 1, 'busy	 001799082604228.1799082604227829.1799082604227', '72662b1d6daaf587', '52b97c103e350e78', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082604227,"args":{"table":"busy"},"previous":1799082604127,"not_before":1799082604228,"route":[["load","transform"],["transform","extract"]]}],"has_letters":true,"keep_until":1799086204228}}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 253402300800000, 253402300800000, 1799082609328830, 0, 0, 1, 'busy	 001799082604328.1799082604327902.1799082604327', '9fda93c531590ed2', '70a6f1b601caa134', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082604327,"args":{"table":"busy"},"previous":1799082604227,"not_before":1799082604328,"route":[["load","transform"],["transform","extract"]]}],"has_letters":true,"keep_until":1799086204328}}');
INSERT INTO public.tickonce_records VALUES (1919795998827394245, -5618448647713663621, 8922632215360667874, 1801761012000, 1801761012000, 1799082612000702, 0, 0, 1, 'billed', '70da6ea7876d9c08', '6c1f0484a5a439b5', 'shop', 'billing', 'billing', '', '{"next":1801761012000,"timetable":"monthly 4 17:10:12;tz=UTC","anchor":1799082608346,"previous":1799082612000,"watermark":1799082612000}');
INSERT INTO public.tickonce_records VALUES (2385768840183516362, -5618448647713663621, 3764284903767304874, 253402300800000, 253402300800000, 0, 0, 0, 0, 'w1', '0bcead9677e49d26', '', 'shop', 'tickonce:workers', 'tickonce:workers', '', '{"host":"host","pid":9410,"release":"0.2.0.dev0","started_at":1799082601768,"seen_at":1799082612017,"expires_at":1799082623016,"manifest":"7aab3a17e44a7185","concurrency":100,"threads":16,"paused_jobs":["digest","load","news","sync","transform"],"processes":2}');
INSERT INTO public.tickonce_records VALUES (-2191328946980259672, -5618448647713663621, 2281598376674610576, 1799082624722, 1799082614722, 1799082614722987, 1799082624722, 1799082614722, 1, 'site', 'f1f4c381afb0cf09', 'f1f4c381afb0cf09', 'shop', 'crawl', 'crawl', '{"op":"f1f4c381afb0cf09","worker":"w1","rules":{"missed":"all","grace":60000,"overlap":true,"backoff":10000,"edition":2}}', '{"next":1799082614722,"timetable":"every 100ms;tz=UTC;times=2","anchor":1799082614522,"previous":1799082614622,"overlaps":true}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 1799082619218, 1799082619218, 0, 0, 0, 0, 'acme	 001799082614218.1799082614217759.1799082614217', '20f6b6b29a56bbbf', '', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082614217,"args":{"table":"acme"},"previous":1799082614117,"not_before":1799082614218,"route":[["load","transform"],["transform","extract"]]}],"keep_until":1799086214218}}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 1799082619318, 1799082619318, 0, 0, 0, 0, 'acme	 001799082614318.1799082614317655.1799082614317', 'b761b860e336a5a8', '', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082614317,"args":{"table":"acme"},"previous":1799082614217,"not_before":1799082614318,"route":[["load","transform"],["transform","extract"]]}],"keep_until":1799086214318}}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 1799082619418, 1799082619418, 0, 0, 0, 0, 'acme	 001799082614418.1799082614417884.1799082614417', 'dd8abc2f828095f7', '', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082614417,"args":{"table":"acme"},"previous":1799082614317,"not_before":1799082614418,"route":[["load","transform"],["transform","extract"]]}],"keep_until":1799086214418}}');
INSERT INTO public.tickonce_records VALUES (-2001451661032849544, -5618448647713663621, -8332391824037274879, 1799082615342, 1799082615342, 0, 0, 0, 0, 'k', 'a041e527561fb5b7', '', 'shop', 'frozen', 'frozen', '', '{"next":1799082615342}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 1799082619118, 1799082619118, 0, 0, 0, 0, 'acme	 001799082614118.1799082614117645.1799082614117', 'e6b95f5d35b77834', '', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082614117,"args":{"table":"acme"},"previous":1799082614017,"not_before":1799082614118,"route":[["load","transform"],["transform","extract"]]}],"keep_until":1799086214118}}');
INSERT INTO public.tickonce_records VALUES (-1210848632068328821, -5618448647713663621, 581556749333038061, 1799082615343, 1799082615343, 0, 0, 0, 0, 'k', '10df8ed1ef311f19', '', 'shop', 'thawed', 'thawed', '', '{"next":1799082615343}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -6277590634843061554, 1799082619518, 1799082619518, 0, 0, 0, 0, 'acme	 001799082614518.1799082614517864.1799082614517', 'bc89d69b8ac46981', '', 'shop', 'transform', 'transform	manual	spent', '', '{"steps":{"waiting":[{"tick":1799082614517,"args":{"table":"acme"},"previous":1799082614417,"not_before":1799082614518,"route":[["load","transform"],["transform","extract"]]}],"keep_until":1799086214518}}');
INSERT INTO public.tickonce_records VALUES (580238222239046384, -5618448647713663621, -4428614330544415522, 1799082612118, 1799082612118, 0, 0, 0, 0, 'acme', '7e656667a7f371ac', '', 'shop', 'transform', 'transform', '', '{"overlaps":true,"steps":{"waiting":[{"tick":1799082612117,"args":{"table":"acme"},"not_before":1799082612118,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612217,"args":{"table":"acme"},"previous":1799082612117,"not_before":1799082612218,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612317,"args":{"table":"acme"},"previous":1799082612217,"not_before":1799082612318,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612417,"args":{"table":"acme"},"previous":1799082612317,"not_before":1799082612418,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612517,"args":{"table":"acme"},"previous":1799082612417,"not_before":1799082612518,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612617,"args":{"table":"acme"},"previous":1799082612517,"not_before":1799082612618,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612717,"args":{"table":"acme"},"previous":1799082612617,"not_before":1799082612718,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612817,"args":{"table":"acme"},"previous":1799082612717,"not_before":1799082612818,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082612917,"args":{"table":"acme"},"previous":1799082612817,"not_before":1799082612918,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613017,"args":{"table":"acme"},"previous":1799082612917,"not_before":1799082613018,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613117,"args":{"table":"acme"},"previous":1799082613017,"not_before":1799082613118,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613217,"args":{"table":"acme"},"previous":1799082613117,"not_before":1799082613218,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613317,"args":{"table":"acme"},"previous":1799082613217,"not_before":1799082613318,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613417,"args":{"table":"acme"},"previous":1799082613317,"not_before":1799082613418,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613517,"args":{"table":"acme"},"previous":1799082613417,"not_before":1799082613518,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613617,"args":{"table":"acme"},"previous":1799082613517,"not_before":1799082613618,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613717,"args":{"table":"acme"},"previous":1799082613617,"not_before":1799082613718,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613817,"args":{"table":"acme"},"previous":1799082613717,"not_before":1799082613818,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082613917,"args":{"table":"acme"},"previous":1799082613817,"not_before":1799082613918,"route":[["load","transform"],["transform","extract"]]},{"tick":1799082614017,"args":{"table":"acme"},"previous":1799082613917,"not_before":1799082614018,"route":[["load","transform"],["transform","extract"]]}],"has_letters":true,"keep_until":1799086214018}}');
INSERT INTO public.tickonce_records VALUES (-2191328946980259672, -5618448647713663621, 2281598376674610576, 1799082624624, 1799082614622, 1799082614624765, 1799082624624, 1799082614624, 1, 'site	1799082614622', 'ddec70bf64f27797', 'ddec70bf64f27797', 'shop', 'crawl', 'crawl', '{"op":"ddec70bf64f27797","worker":"w1","rules":{"missed":"all","grace":60000,"overlap":true,"backoff":10000,"edition":2}}', '{"queue":[{"tick":1799082614622,"not_before":1799082614622}]}');
INSERT INTO public.tickonce_records VALUES (-1652214130290973960, -5618448647713663621, 1599790719186579476, 32472176400000, 32472176400000, 0, 0, 0, 0, 'left', '331fe1cd96eccaa5', '', 'shop', 'welcome', 'welcome', '', '{"next":32472176400000,"timetable":"daily 09:00;tz=UTC;starting=2999-01-01T00:00:00Z","anchor":1799082615345}');
INSERT INTO public.tickonce_records VALUES (4113420677036713022, -5618448647713663621, 3801233234172637805, 32472144000000, 32472144000000, 0, 0, 0, 0, 'frozen', '5bc1546561abaf38', '', 'shop', 'remind', 'remind', '', '{"next":1799082615340,"pauses":[{"since":1799082615348,"reason":"\t32472144000000\ton leave"}],"timed_pause":true}');
INSERT INTO public.tickonce_records VALUES (4113420677036713022, -5618448647713663621, 3801233234172637805, 1799082620352, 1799082620352, 0, 0, 0, 0, 'thawed', 'dcdba33ba4496a95', '', 'shop', 'remind', 'remind', '', '{"next":1799082615341,"pauses":[{"since":1799082615352,"reason":"\t1799082620352\tlunch"}],"timed_pause":true}');
INSERT INTO public.tickonce_records VALUES (-1321073100126730196, -5618448647713663621, -8227689798012781428, 1799082615360, 1799082615360, 0, 0, 0, 0, '0017990826153600000000096900588843005859891', '0000000096900588843005859891', '', 'shop', 'tickonce:inbox', 'tickonce:inbox', '', '{"job":"welcome","key":"ada","plan":{"args":{"to":"ada"},"counted":true},"delay":0,"spread":-1}');
INSERT INTO public.tickonce_records VALUES (-1321073100126730196, -5618448647713663621, -8227689798012781428, 1799082615365, 1799082615365, 0, 0, 0, 0, '00179908261536500000000969012271300109695fb', '00000000969012271300109695fb', '', 'shop', 'tickonce:inbox', 'tickonce:inbox', '', '{"job":"welcome","key":"grace","plan":{"timetable":"daily 09:00;tz=Europe/Paris;weekend=sat,sun;starting=2999-01-01T00:00:00Z","tz":"Europe/Paris","args":{"to":"grace"},"edition":2}}');
INSERT INTO public.tickonce_records VALUES (-1321073100126730196, -5618448647713663621, -8227689798012781428, 1799082615365, 1799082615365, 0, 0, 0, 0, '00179908261536500000000969012906800846d0893', '00000000969012906800846d0893', '', 'shop', 'tickonce:inbox', 'tickonce:inbox', '', '{"job":"welcome","key":"left"}');


--
-- Name: tickonce_format tickonce_format_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tickonce_format
    ADD CONSTRAINT tickonce_format_pkey PRIMARY KEY (version);


--
-- Name: tickonce_receipts tickonce_receipts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tickonce_receipts
    ADD CONSTRAINT tickonce_receipts_pkey PRIMARY KEY (namespace, op);


--
-- Name: tickonce_records tickonce_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tickonce_records
    ADD CONSTRAINT tickonce_records_pkey PRIMARY KEY (job_id, key);


--
-- Name: tickonce_history_series; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX tickonce_history_series ON public.tickonce_history USING btree (namespace_id, job_id, status_id, at, seq, tick, hashtext(key));


--
-- Name: tickonce_receipts_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX tickonce_receipts_expiry ON public.tickonce_receipts USING btree (expires_at);


--
-- Name: tickonce_records_held; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX tickonce_records_held ON public.tickonce_records USING btree (namespace_id, lease_until) WHERE (lease_until > 0);


--
-- Name: tickonce_records_wake; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX tickonce_records_wake ON public.tickonce_records USING btree (namespace_id, lane_id, wake);


--
-- PostgreSQL database dump complete
--



