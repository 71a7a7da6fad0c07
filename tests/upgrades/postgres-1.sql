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
-- Name: tickonce_apply(text, text, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_apply(_namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb) RETURNS jsonb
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


--
-- Name: tickonce_call(integer, text, bytea); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.tickonce_call(IN _format integer, IN _operation text, INOUT _message bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _result record;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    _result := public.tickonce_dispatch(
        _format, _operation, convert_from(_message, 'UTF8')::jsonb
    );
    _message := convert_to(_result.answer::text, 'UTF8');
    COMMIT;
    -- NOTIFY takes a lock on the whole server until its transaction ends, which must not include a wait for the disk.
    IF _result.hint IS NOT NULL THEN
        PERFORM pg_notify(_result.channel, _result.hint);
    END IF;
END $$;


--
-- Name: tickonce_channel(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_channel(_namespace text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT 'tickonce_' || to_hex(tickonce_id(current_schema() || '.' || _namespace))
$$;


--
-- Name: tickonce_check_database(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_check_database(_database text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_database() <> _database THEN
        RAISE USING MESSAGE = 'tickonce: this connection is to the database ' || current_database()
            || ', and the scheduler''s store is in ' || _database;
    END IF;
END $$;


--
-- Name: tickonce_claim(text, text, jsonb, bigint, text, boolean); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_claim(_namespace text, _op text, _wants jsonb, _lease bigint, _expected_control text, _replay boolean) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: tickonce_commit(text, text, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_commit(_namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: tickonce_commit_together(text, text, jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_commit_together(_namespace text, _op text, _edits jsonb, _creates jsonb, _spawn jsonb, _rows jsonb) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF tickonce_issue_receipt(_namespace, _op) AND tickonce_apply(_namespace, _op, _edits, _creates, _spawn, _rows) <> '[]' THEN
        RAISE SQLSTATE 'TK003';
    END IF;
    RETURN 'true';
EXCEPTION WHEN SQLSTATE 'TK003' THEN  -- which undoes the changes and the receipt
    RETURN 'false';
END $$;


--
-- Name: tickonce_complete(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_complete(_database text, _request text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: tickonce_control(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_control(_namespace text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN coalesce((
        SELECT version FROM tickonce_records
        WHERE job_id = tickonce_job_id(_namespace, 'tickonce:control') AND key = ''
    ), '');
END $$;


--
-- Name: tickonce_count(text, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_count(_namespace text, _lanes jsonb, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: tickonce_create(text, text, jsonb, bigint[]); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_create(_namespace text, _op text, _records jsonb, _refused bigint[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: tickonce_dispatch(integer, text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_dispatch(_format integer, _operation text, _request jsonb, OUT answer json, OUT channel text, OUT hint text) RETURNS record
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
    ELSIF _stored IS DISTINCT FROM _format THEN
        RAISE USING ERRCODE = 'TK002', MESSAGE = 'its tickonce tables are out of date';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'it is read-only';
    END IF;

    CASE _operation
    WHEN 'claim' THEN
        answer := tickonce_claim(
            _namespace, _op, _request -> 'wants', _lease, _request ->> 'control', (_request -> 'replay')::boolean
        );
    WHEN 'commit' THEN
        answer := tickonce_commit(
            _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
        );
    WHEN 'commit_together' THEN
        answer := tickonce_commit_together(
            _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
        );
    WHEN 'locked' THEN answer := tickonce_locked(_namespace, _request -> 'ids');
    WHEN 'home' THEN answer := json_build_array(quote_ident(current_schema()), current_database());
    WHEN 'renew' THEN answer := tickonce_renew(_namespace, _request -> 'leases', _lease);
    WHEN 'lanes' THEN answer := tickonce_lanes(_namespace);
    WHEN 'now' THEN answer := to_json(tickonce_now());
    WHEN 'read' THEN answer := tickonce_read(_namespace, _request -> 'ids');
    WHEN 'scan' THEN answer := tickonce_scan(_namespace, _job, _request ->> 'prefix', _request ->> 'first', _limit);
    WHEN 'held' THEN answer := tickonce_held(_namespace, _job, _limit);
    WHEN 'peek' THEN answer := tickonce_peek(_namespace, _request -> 'lanes', _limit);
    WHEN 'count' THEN answer := tickonce_count(_namespace, _request -> 'lanes', _limit);
    WHEN 'history' THEN
        answer := tickonce_find_rows(
            _namespace, _job, _request ->> 'key', (_request ->> 'tick')::bigint, _request -> 'statuses',
            (_request ->> 'since')::bigint, (_request #>> '{before,0}')::bigint, (_request #>> '{before,1}')::bigint,
            _limit
        );
    WHEN 'latest' THEN answer := tickonce_latest(_namespace, _request -> 'jobs', _request -> 'statuses', _limit);
    WHEN 'prune' THEN
        answer := tickonce_prune(
            _namespace, _job, _request ->> 'status', (_request -> 'keep')::bigint, (_request -> 'before')::bigint,
            _limit
        );
    WHEN 'purge' THEN answer := tickonce_purge(_namespace, _job, _limit);
    WHEN 'inspect' THEN answer := tickonce_inspect();
    WHEN 'channel' THEN answer := json_build_array(tickonce_channel(_namespace), pg_backend_pid());
    END CASE;
    IF _request ? 'wakes' THEN
        channel := tickonce_channel(_namespace);
        hint := tickonce_hint(_request -> 'wakes');
    END IF;
END $$;


--
-- Name: tickonce_find_rows(text, text, text, bigint, jsonb, bigint, bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_find_rows(_namespace text, _job text, _key text, _tick bigint, _statuses jsonb, _since bigint, _before_at bigint, _before_seq bigint, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: tickonce_held(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_held(_namespace text, _job text, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT tickonce_record_json(r) FROM tickonce_records r
        WHERE namespace_id = tickonce_id(_namespace) AND lease_until > 0 AND (_job IS NULL OR job = _job)
        ORDER BY lease_until LIMIT _limit
    ));
END $$;


--
-- Name: tickonce_hint(jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_hint(_wakes jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    _horizon constant bigint := tickonce_now() + 60000;
    _payload text;
BEGIN
    SELECT json_object_agg(key, value) INTO _payload FROM jsonb_each(_wakes) WHERE value::bigint <= _horizon;
    RETURN CASE WHEN octet_length(_payload) >= 8000 THEN '' ELSE _payload END;
END $$;


--
-- Name: tickonce_id(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_id(_name text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtextextended(_name COLLATE "C", 0)
$$;


--
-- Name: tickonce_inspect(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_inspect() RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT to_json(ARRAY(
        SELECT 'PostgreSQL has ' || setting || ' = off, so ' || risk || '. Turn it on.' FROM (VALUES
            ('fsync', 'a power cut can lose or corrupt schedules'),
            ('synchronous_commit', 'a crash of the server can forget the latest claims and run their ticks twice'),
            ('autovacuum', 'the tables will grow and claims will slow down without limit')
        ) risks (setting, risk)
        WHERE current_setting(setting) = 'off'
    ))
$$;


--
-- Name: tickonce_issue_receipt(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_issue_receipt(_namespace text, _op text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _now constant bigint := tickonce_now();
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
-- Name: tickonce_job_id(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_job_id(_namespace text, _job text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtextextended(_job COLLATE "C", tickonce_id(_namespace))
$$;


--
-- Name: tickonce_lanes(text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_lanes(_namespace text) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN (
        WITH RECURSIVE heads AS (
            (
                SELECT lane_id, lane, wake FROM tickonce_records
                WHERE namespace_id = tickonce_id(_namespace) ORDER BY lane_id, wake LIMIT 1
            )
            UNION ALL
            SELECT r.* FROM heads, LATERAL (
                SELECT lane_id, lane, wake FROM tickonce_records
                WHERE namespace_id = tickonce_id(_namespace) AND lane_id > heads.lane_id ORDER BY lane_id, wake LIMIT 1
            ) r
        )
        SELECT json_build_object(
            'now', tickonce_now(),
            'control', tickonce_control(_namespace),
            'wakes', coalesce(json_object_agg(lane, wake), '{}')
        ) FROM heads
    );
END $$;


--
-- Name: tickonce_latest(text, jsonb, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_latest(_namespace text, _jobs jsonb, _statuses jsonb, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: tickonce_locked(text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_locked(_namespace text, _ids jsonb) RETURNS json
    LANGUAGE sql
    AS $$
    SELECT coalesce(json_agg(id), '[]') FROM jsonb_array_elements(_ids) id
    WHERE (SELECT true FROM tickonce_records WHERE job_id = tickonce_job_id(_namespace, id ->> 0) AND key = id ->> 1)
        AND (
            SELECT true FROM tickonce_records WHERE job_id = tickonce_job_id(_namespace, id ->> 0) AND key = id ->> 1
            FOR UPDATE SKIP LOCKED
        ) IS NULL
$$;


--
-- Name: tickonce_microseconds(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_microseconds() RETURNS bigint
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
-- Name: tickonce_newest(text, bigint, bigint, text, bigint, bigint, bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_newest(_namespace text, _job_id bigint, _status_id bigint, _key text, _tick bigint, _since bigint, _before_at bigint, _before_seq bigint, _limit bigint) RETURNS SETOF public.tickonce_history
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM tickonce_history
    WHERE namespace_id = tickonce_id(_namespace) AND job_id = _job_id AND status_id = _status_id
        AND at >= coalesce(_since, -9223372036854775807)
        AND (at, seq) < (coalesce(_before_at, 9223372036854775807), coalesce(_before_seq, 0))
        AND tick BETWEEN coalesce(_tick, -9223372036854775807) AND coalesce(_tick, 9223372036854775807)
        AND hashtext(key) BETWEEN coalesce(hashtext(_key), -2147483648) AND coalesce(hashtext(_key), 2147483647)
        AND (_key IS NULL OR key = _key)
    ORDER BY at DESC, seq DESC LIMIT _limit
$$;


--
-- Name: tickonce_now(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_now() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT tickonce_microseconds() / 1000
$$;


--
-- Name: tickonce_peek(text, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_peek(_namespace text, _lanes jsonb, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN to_json(ARRAY(
        SELECT record FROM jsonb_array_elements_text(_lanes) wanted, LATERAL (
            SELECT tickonce_record_json(r) AS record FROM tickonce_records r
            WHERE namespace_id = tickonce_id(_namespace) AND lane_id = tickonce_id(wanted) ORDER BY wake LIMIT _limit
        ) r
    ));
END $$;


--
-- Name: tickonce_post(text, text, text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_post(_database text, _namespace text, _suffix text, _body text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
DECLARE
    _now constant bigint := tickonce_now();
    _key constant text := lpad(_now::text, 15, '0') || _suffix;
BEGIN
    PERFORM tickonce_check_database(_database);
    PERFORM tickonce_create(
        _namespace, _suffix, jsonb_build_array(jsonb_build_array('tickonce:inbox', _key, _body, 'tickonce:inbox', _now, 1)), '{}'
    );
    PERFORM pg_notify(tickonce_channel(_namespace), json_build_object('tickonce:inbox', 0)::text);
END $$;


--
-- Name: tickonce_prune(text, text, text, bigint, bigint, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_prune(_namespace text, _job text, _status text, _keep bigint, _before bigint, _limit bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: tickonce_purge(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_purge(_namespace text, _job text, _limit bigint) RETURNS json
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


--
-- Name: tickonce_read(text, jsonb); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_read(_namespace text, _ids jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(record), '[]') FROM jsonb_array_elements(_ids) id, LATERAL (
            SELECT tickonce_record_json(r) AS record FROM tickonce_records r
            WHERE job_id = tickonce_job_id(_namespace, id ->> 0) AND key = id ->> 1 LIMIT 1
        ) r
    );
END $$;


--
-- Name: tickonce_reclaim(text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_reclaim(_namespace text, _op text, _until bigint) RETURNS json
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
-- Name: tickonce_record_json(public.tickonce_records); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_record_json(r public.tickonce_records) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_array(
        r.job, r.key, r.version, r.lane, r.due_at, r.body, r.token, r.lease_until, r.claimed_at, r.mark
    )
$$;


--
-- Name: tickonce_renew(text, jsonb, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_renew(_namespace text, _leases jsonb, _lease bigint) RETURNS json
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
        WHERE job_id = tickonce_job_id(_namespace, l ->> 0) AND key = l ->> 1
            AND token = (l -> 2)::bigint AND lease_until <> 0
        FOR UPDATE
    ) r ON true;

    _until := tickonce_now() + _lease;
    UPDATE tickonce_records SET lease_until = _until, wake = _until WHERE ctid = ANY (_held);
    RETURN coalesce(_lost, '[]');
END $$;


--
-- Name: tickonce_row_json(public.tickonce_history); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_row_json(h public.tickonce_history) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_array(h.job, h.key, h.status, h.at, h.seq, h.tick, h.body)
$$;


--
-- Name: tickonce_scan(text, text, text, text, bigint); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_scan(_namespace text, _job text, _prefix text, _first text, _limit bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: tickonce_series(text, text); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.tickonce_series(_namespace text, _job text) RETURNS TABLE(job_id bigint, status_id bigint, status text)
    LANGUAGE sql STABLE
    AS $$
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

INSERT INTO public.tickonce_history VALUES (-7230975881814374441, 4673259437883810882, 7530623676682322871, 1798886193999, 2899633967532337, 1798886193987, '', 'default', 'report', 'succeeded', '[1,"trigger","w1",1798886193997,0,"trigger",null,{},null,1,null,null,null]');
INSERT INTO public.tickonce_history VALUES (-7230975881814374441, -8476969172012026332, 7542162310655946840, 1798886194002, 2899633967532338, 1798761600000, 'bounced', 'default', 'mail', 'failed', '[1,"schedule","w1",1798886194001,0,"schedule","ZeroDivisionError: division by zero\n\nTraceback (most recent call last):\n  File \"<string>\", line 1, in <lambda>\nZeroDivisionError: division by zero",{"to":"ada"},null,1,null,null,null]');


--
-- Data for Name: tickonce_receipts; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tickonce_receipts VALUES (1798886313968, 'default', '9603337ba91c1ba0', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313971, 'default', '8aa646e6d496504c', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313972, 'default', '2c06daec5cb60041', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313974, 'default', '820dc24d955cb8aa', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313980, 'default', '65dcea3a9be38b37', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313988, 'default', '1c0f9a953c746076', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313992, 'default', 'e7e53bbd0b64ec1d', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313994, 'default', 'a3a49e1c384c87fe', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886313999, 'default', '303cf50daae89d32', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886314000, 'default', '9bc78fd0e32a327a', '[["report", ""]]');
INSERT INTO public.tickonce_receipts VALUES (1798886314002, 'default', '08bd12ca6034a005', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886314004, 'default', '329b63d4dcaccdb2', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886314010, 'default', '41eb0a516cac40bf', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886314013, 'default', '3c5da0ffe7e9ab32', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886314013, 'default', 'f10a96497fc9dafe', '[]');
INSERT INTO public.tickonce_receipts VALUES (1798886314015, 'default', '56e0454bcc3f56d4', '[]');


--
-- Data for Name: tickonce_records; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tickonce_records VALUES (-1044059639222606998, -7230975881814374441, -7868595068789108727, 253402300800000, 253402300800000, 0, 0, 0, 0, 'w1', '9603337ba91c1ba0', '', 'default', 'tickonce:manifests', 'tickonce:manifests', '', '{"digests":{"report":"0bc6220b452d3b67","mail":"e6fe517630685889","export":"e6fe517630685889","tickonce:cleanup":"93d0823f0d449ec7"},"excluded":[]}');
INSERT INTO public.tickonce_records VALUES (-7750796343288210450, -7230975881814374441, -1850990886091877216, 1798886253972, 1798886253972, 0, 0, 0, 0, '', '820dc24d955cb8aa', '', 'default', 'tickonce:cleanup', 'tickonce:cleanup', '', '{"next":1798886253972,"timetable":"every 1m;tz=UTC","anchor":1798886193972,"declared":"every 1m;tz=UTC"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'export', '820dc24d955cb8aa', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'mail', '820dc24d955cb8aa', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"rules":{"grace":60000,"backoff":10000}},"digest":"e6fe517630685889"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'report', '820dc24d955cb8aa', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"timetable":"daily 04:11;tz=Europe/Paris","rules":{"missed":"all","grace":60000,"backoff":10000},"tags":["billing"]},"digest":"0bc6220b452d3b67"}');
INSERT INTO public.tickonce_records VALUES (4895285531645418943, -7230975881814374441, 587002574396205636, 253402300800000, 253402300800000, 0, 0, 0, 0, 'tickonce:cleanup', '820dc24d955cb8aa', '', 'default', 'tickonce:jobs', 'tickonce:jobs', '', '{"declaration":{"timetable":"every 1m;tz=UTC","rules":{},"description":"Prunes history, and forgets dead workers and long-dormant jobs.","pool":"built_in"},"digest":"93d0823f0d449ec7"}');
INSERT INTO public.tickonce_records VALUES (7202112413480658794, -7230975881814374441, 8033486745212061385, 1798886224002, 1798761600000, 1798886194002593, 1798886224002, 1798886194002, 1, 'big', 'a464962b5a93646e', 'a464962b5a93646e', 'default', 'export', 'export', '{"op":"a464962b5a93646e","worker":"w1","rules":{"grace":60000,"backoff":10000}}', '{"next":1798761600000}');
INSERT INTO public.tickonce_records VALUES (4673259437883810882, -7230975881814374441, 5926434810905552368, 1798945860000, 1798945860000, 1798886193992658, 0, 0, 1, '', '08bd12ca6034a005', '435bc4bd37a36771', 'default', 'report', 'report', '', '{"next":1798945860000,"timetable":"daily 04:11;tz=Europe/Paris","tz":"Europe/Paris","watermark":1798886193987,"state":{"cursor":7},"declared":"daily 04:11;tz=Europe/Paris","last_trigger":1798886193987}');
INSERT INTO public.tickonce_records VALUES (-8476969172012026332, -7230975881814374441, 9169632061726537264, 1798972594002, 1798972594002, 1798886193997526, 0, 0, 1, 'bounced', '329b63d4dcaccdb2', 'b88d97ff4822a6c5', 'default', 'mail', 'mail	failing	spent', '', '{"args":{"to":"ada"},"trouble":{"kind":"failing","at":1798886194002,"tick":1798761600000,"origin":"schedule","error":"ZeroDivisionError: division by zero"}}');
INSERT INTO public.tickonce_records VALUES (6271486065117542106, -7230975881814374441, -5287196255519722388, 0, 0, 0, 0, 0, 0, '', '41eb0a516cac40bf', '', 'default', 'tickonce:control', 'tickonce:control', '', '{"jobs":{"report":[{"since":1798886194010,"reason":"audit"}]}}');
INSERT INTO public.tickonce_records VALUES (7691872491250854392, -7230975881814374441, 3764284903767304874, 253402300800000, 253402300800000, 0, 0, 0, 0, 'w1', 'f10a96497fc9dafe', '', 'default', 'tickonce:workers', 'tickonce:workers', '', '{"host":"host","pid":5409,"release":"0.1.0","started_at":1798886193971,"seen_at":1798886194013,"expires_at":1798886225013,"manifest":"de7e470b9d4cabff","concurrency":100,"threads":16}');
INSERT INTO public.tickonce_records VALUES (-8476969172012026332, -7230975881814374441, -5625640706782554878, 253402300800000, 253402300800000, 0, 0, 0, 0, 'acme', '56e0454bcc3f56d4', '', 'default', 'mail', 'mail', '', '{"next":1799020800000,"args":{"to":"acme"},"timetable":"cron 0 9 * * 1-5;tz=Asia/Tokyo;between=08:00-10:00","tz":"Asia/Tokyo","pauses":[{"since":1798886194014,"reason":"unpaid"}]}');
INSERT INTO public.tickonce_records VALUES (-3244812020082861051, -7230975881814374441, -8227689798012781428, 1798886194022, 1798886194022, 0, 0, 0, 0, '001798886194022000000019238100046903be462bd', '000000019238100046903be462bd', '', 'default', 'tickonce:inbox', 'tickonce:inbox', '', '{"job":"mail","key":"later","plan":{"at":32472144000000,"args":{"to":"grace"}}}');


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



