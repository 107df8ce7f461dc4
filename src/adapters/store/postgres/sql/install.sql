-- Creates the schema or brings it up to date. It is sent as one message, and so is one transaction.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
DO $install$
DECLARE
    _format record;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('remount.install', 0));
    -- `IF NOT EXISTS` would need the right to create what is there already.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
        CREATE SCHEMA "{schema}";
    END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'format') THEN
        CREATE TABLE remount.format (version integer NOT NULL, migrations integer NOT NULL);
        INSERT INTO remount.format VALUES (2, 0);
    END IF;
    SELECT version, migrations INTO STRICT _format FROM remount.format;
    IF _format.version <> 2 THEN
        RAISE USING ERRCODE = 'RM001', MESSAGE = _format.version;
    END IF;
    {migrations}
END $install$;
