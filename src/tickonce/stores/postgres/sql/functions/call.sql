-- Runs one operation. The settings hold for every function that it calls. A queue's statistics are always out of
-- date, so the planner is left with ordered index scans and nested loops, and plans each query once.
CREATE OR REPLACE FUNCTION tickonce_dispatch(
    _format integer, _operation text, _request jsonb, OUT answer json, OUT channel text, OUT hint text
) LANGUAGE plpgsql
SET search_path FROM CURRENT
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET enable_sort = off
SET max_parallel_workers_per_gather = 0
SET jit = off
SET work_mem = '32MB'
SET lock_timeout = '5s'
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
    ELSIF NOT has_table_privilege('pg_subscription_rel'::regclass, 'SELECT') THEN
        NULL;  -- a host may hide its catalogs, and then the next check cannot be made
    ELSIF EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'tickonce_records'::regclass) THEN
        -- A logical replica takes writes, so it would give out its publisher's ticks again.
        IF EXISTS (
            SELECT FROM pg_subscription_rel JOIN pg_stat_subscription ON subid = srsubid
            WHERE srrelid = 'tickonce_records'::regclass AND pid IS NOT NULL
        ) THEN
            RAISE USING ERRCODE = 'TK004', MESSAGE = 'a subscription copies its tickonce tables from another server, '
                || 'so ticks would run twice. Connect to the publisher, or disable the subscription';
        END IF;
    END IF;

    CASE _operation
    WHEN 'claim' THEN
        answer := tickonce_claim(
            _namespace, _op, _request -> 'wants', _lease, _request ->> 'control', (_request -> 'replay')::boolean
        );
    WHEN 'commit', 'commit_unless_posted' THEN
        IF _operation <> 'commit' THEN
            PERFORM FROM tickonce_records WHERE job_id = tickonce_job_id(_namespace, {inbox}) ORDER BY key LIMIT 1;
            IF FOUND THEN
                answer := 'null';
                RETURN;
            END IF;
        END IF;
        answer := tickonce_commit(
            _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
        );
    WHEN 'commit_unless_locked' THEN
        BEGIN
            SET LOCAL lock_timeout = '25ms';
            answer := tickonce_commit(
                _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
            );
        EXCEPTION WHEN lock_not_available THEN
            answer := 'null';
            RETURN;
        END;
    WHEN 'commit_together' THEN
        answer := tickonce_commit_together(
            _namespace, _op, _request -> 'edits', _request -> 'creates', _request -> 'spawn', _request -> 'rows'
        );
    WHEN 'announce' THEN
        answer := tickonce_still_open(_request -> 'transactions');
        IF json_array_length(answer) < jsonb_array_length(_request -> 'transactions') THEN
            _request := _request || jsonb_build_object('wakes', jsonb_build_object({inbox}, 0));
        END IF;
    WHEN 'locked' THEN answer := tickonce_locked(_namespace, _request -> 'ids');
    WHEN 'home' THEN answer := json_build_array(quote_ident(current_schema()), current_database());
    WHEN 'renew' THEN answer := tickonce_renew(_namespace, _request -> 'leases', _lease);
    WHEN 'lanes' THEN answer := tickonce_lanes(_namespace, (_request -> 'since')::bigint, _request -> 'earlier');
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
    WHEN 'delete_rows' THEN answer := tickonce_delete_rows(_namespace, _job, _request ->> 'status', _request -> 'rows');
    WHEN 'purge' THEN answer := tickonce_purge(_namespace, _job, _limit);
    WHEN 'inspect' THEN answer := tickonce_inspect();
    WHEN 'channel' THEN answer := json_build_array(tickonce_channel(_namespace), pg_backend_pid());
    END CASE;
    IF _request ? 'wakes' THEN
        channel := tickonce_channel(_namespace);
        hint := tickonce_hint(_request -> 'wakes');
    END IF;
END $$;

-- The store's one entry point. It takes and gives JSON as bytes, so the session's encoding does not matter.
-- A SELECT would send its answer before it commits, and hold its locks for as long as a frozen client does not read.
-- A procedure can commit first, but then cannot have a search_path of its own, hence the EXECUTE.
EXECUTE $procedure$
CREATE OR REPLACE PROCEDURE tickonce_call(_format integer, _operation text, INOUT _message bytea) LANGUAGE plpgsql AS $$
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
    _result := $procedure$ || quote_ident(target) || $procedure$.tickonce_dispatch(_format, _operation, _request);
    _message := convert_to(_result.answer::text, 'UTF8');
    COMMIT;
    -- NOTIFY takes a lock on the whole server until its transaction ends, which must not include a wait for the disk.
    IF _result.hint IS NOT NULL THEN
        PERFORM pg_notify(_result.channel, _result.hint);
    END IF;
END $$
$procedure$;
