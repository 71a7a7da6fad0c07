-- Sets up tickonce's tables and functions. It is one statement, so it is atomic however it is applied,
-- and it does nothing where they are up to date.
DO $migrate$
DECLARE
    target text := {schema};
    callers_path constant text := current_setting('search_path');
    stored integer;
    applied integer;
BEGIN
    -- Two sessions that CREATE ... IF NOT EXISTS at once collide, so they take turns.
    PERFORM pg_advisory_xact_lock(hashtextextended('tickonce:migrate', 0));

    IF target IS NULL THEN
        SELECT n.nspname INTO target FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = 'tickonce_format' AND pg_table_is_visible(c.oid);
        target := coalesce(target, current_schema(), 'public');
    END IF;
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = target) THEN
        EXECUTE 'CREATE SCHEMA ' || quote_ident(target);
    END IF;
    PERFORM set_config('search_path', quote_ident(target) || ', pg_temp', true);

    IF to_regclass('tickonce_format') IS NOT NULL THEN
        SELECT version, coalesce(to_jsonb(f) ->> 'migrations', '1') INTO stored, applied FROM tickonce_format f;
    END IF;
    IF stored > {format} THEN
        RAISE USING ERRCODE = 'TK001', MESSAGE = 'it holds tickonce format ' || stored;
    END IF;
    IF stored IS NULL OR NOT ARRAY['tickonce_records', 'tickonce_history', 'tickonce_receipts'] <@ ARRAY(
        SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(target))
    ) THEN
        applied := 0;
    END IF;

{migrations}

    -- Other releases' functions have other names, and stay for their workers.
    IF applied < {migration_count} OR to_regproc('tickonce_call') IS NULL THEN

{functions}

        DELETE FROM tickonce_format;
        INSERT INTO tickonce_format VALUES (coalesce(stored, {format}), greatest(applied, {migration_count}));
    END IF;
    PERFORM set_config('search_path', callers_path, true);
END
$migrate$;
