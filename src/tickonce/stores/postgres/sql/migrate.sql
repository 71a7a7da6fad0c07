-- Sets up tickonce's tables and functions. It is one statement, so it is atomic however it is applied,
-- and it does nothing where they are up to date.
DO $migrate$
DECLARE
    target text := {schema};
    callers_path constant text := current_setting('search_path');
    callers_timeout constant text := current_setting('lock_timeout');
    stored integer;
    applied integer;
    is_lost boolean;
BEGIN
    -- Two sessions that CREATE ... IF NOT EXISTS at once collide, so they take turns.
    PERFORM pg_advisory_xact_lock(hashtextextended('tickonce:migrate', 0));

    IF target IS NULL THEN
        SELECT n.nspname INTO target FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = 'tickonce_format' AND pg_table_is_visible(c.oid);
        target := coalesce(target, current_schema(), 'public');
    END IF;
    IF NOT {may_create} AND to_regclass(quote_ident(target) || '.tickonce_format') IS NULL THEN
        RAISE USING ERRCODE = 'TK002', MESSAGE = 'its tickonce tables are not set up';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = target) THEN
        EXECUTE 'CREATE SCHEMA ' || quote_ident(target);
    END IF;
    PERFORM set_config('search_path', quote_ident(target) || ', pg_temp', true);
    -- Running workers would queue behind a request for a table's lock, for as long as pg_dump reads that table.
    PERFORM set_config('lock_timeout', '200ms', true);

    IF to_regclass('tickonce_format') IS NOT NULL THEN
        SELECT max(version) INTO stored FROM tickonce_format;
    END IF;
    IF stored > {format} THEN
        RAISE USING ERRCODE = 'TK001', MESSAGE = 'it holds tickonce format ' || stored;
    END IF;
    -- Each migration after the first leaves an empty function, which takes no lock on a table and needs no grant.
    SELECT coalesce(max(substring(proname FROM '^tickonce_migration_([0-9]+)$')::integer), 1) INTO applied
    FROM pg_proc WHERE pronamespace = to_regnamespace(quote_ident(target));
    IF stored IS NULL OR NOT ARRAY['tickonce_records', 'tickonce_history', 'tickonce_receipts'] <@ ARRAY(
        SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(target))
    ) THEN
        applied := 0;
    END IF;
    -- The functions outlast a tool that drops the tables. See losses.py.
    is_lost := to_regclass('tickonce_records') IS NULL AND EXISTS (
        SELECT FROM pg_proc WHERE pronamespace = to_regnamespace(quote_ident(target)) AND proname ~ '^tickonce_'
    );

{migrations}

    -- Other releases' functions have other names, and stay for their workers.
    IF applied = 0 OR to_regproc('tickonce_call') IS NULL THEN

{functions}

    END IF;
    IF is_lost THEN
        PERFORM tickonce_create('', 'lost', jsonb_build_array(jsonb_build_array({loss}, '', '', {loss}, tickonce_now())), '{}');
    END IF;
    IF stored IS NULL THEN
        INSERT INTO tickonce_format VALUES ({format});
    END IF;
    PERFORM set_config('lock_timeout', callers_timeout, true);
    PERFORM set_config('search_path', callers_path, true);
END
$migrate$;
