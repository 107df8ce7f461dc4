-- Each change is one procedure that commits before it replies, so no client can keep a transaction open by stopping.
-- A call may be sent again after a lost reply, and is then not applied twice.
-- Nothing rests on a connection's state, so a pooler may give each call another one.

CREATE FUNCTION remount.now() RETURNS bigint LANGUAGE sql AS $$
    SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- Starts every call. Its settings last for the transaction.
CREATE FUNCTION remount.enter() RETURNS void STABLE LANGUAGE plpgsql AS $$
DECLARE
    _version integer;
BEGIN
    -- A plan is kept, so one that suits a table that is empty for the moment must not be chosen.
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
        set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
        set_config('lock_timeout', '5s', true);
    SELECT version INTO STRICT _version FROM remount.format;
    IF _version <> 2 THEN
        RAISE USING ERRCODE = 'RM001', MESSAGE = _version;
    END IF;
END $$;

-- Starts a transaction that writes. Only if `_flush` is set does its commit wait for the disk.
CREATE PROCEDURE remount.start(_flush boolean) LANGUAGE plpgsql AS $$
BEGIN
    -- A statement that follows the wait for a lock must see what the last holder did.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    PERFORM remount.enter();
    IF NOT _flush THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- The key of the advisory lock that orders the transactions on one session, pause or call.
-- A transaction waits for at most one of these, and before it locks any row.
CREATE FUNCTION remount.latch(_subject bytea) RETURNS bigint STABLE LANGUAGE sql AS $$
    SELECT hashtextextended('remount.' || encode(_subject, 'hex'), 0)
$$;

CREATE FUNCTION remount.remember_call(_call bigint, _time bigint, _claimed bytea[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := remount.now();
BEGIN
    INSERT INTO remount.calls VALUES (_call, _now + _time, _claimed);
    DELETE FROM remount.calls WHERE id = ANY (ARRAY(
        SELECT id FROM remount.calls WHERE expires <= _now ORDER BY expires LIMIT 8 FOR UPDATE SKIP LOCKED));
END $$;
