-- Each write does a little of this. Whatever another transaction is busy with is left for later.

-- Makes the sessions beyond `_most` due for eviction, the unnamed ones first, and gives how many of each kind.
-- `_added` is what this transaction has yet to add to the totals.
CREATE FUNCTION remount.limit_sessions(
    _most bigint, _unnamed_only boolean, _added bigint, _now bigint, OUT _named bigint, OUT _unnamed bigint
) LANGUAGE plpgsql AS $$
DECLARE
    _surplus bigint := 0;
BEGIN
    -- Two at once would both remove the same surplus.
    IF pg_try_advisory_xact_lock(remount.latch('totals')) THEN
        SELECT coalesce(sum(unnamed + CASE WHEN _unnamed_only THEN 0 ELSE named END), 0) + _added - _most
        INTO _surplus FROM remount.totals;
    END IF;
    WITH marked AS (
        UPDATE remount.sessions SET counted = false, evict_at = _now WHERE id = ANY (ARRAY(
            SELECT id FROM remount.sessions WHERE counted AND named <= NOT _unnamed_only
            ORDER BY named, written LIMIT least(greatest(_surplus, 0), 32) FOR UPDATE SKIP LOCKED))
        RETURNING named
    )
    SELECT count(*) FILTER (WHERE named), count(*) FILTER (WHERE NOT named) INTO _named, _unnamed FROM marked;
END $$;

-- Evicts a few of the sessions that are due, and gives their rows.
CREATE FUNCTION remount.evict(_now bigint) RETURNS SETOF remount.sessions LANGUAGE plpgsql AS $$
DECLARE
    _due remount.sessions;
    _spared_until bigint;
BEGIN
    FOR _due IN
        SELECT * FROM remount.sessions WHERE evict_at <= _now AND turn_due IS NULL
        ORDER BY evict_at LIMIT 8 FOR UPDATE SKIP LOCKED
    LOOP
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(remount.latch(_due.id));
        -- The sum keeps the planner from looking among all receipts.
        _spared_until := (SELECT max(expires + 0) FROM remount.receipts WHERE session = _due.id);
        IF _spared_until > _now OR EXISTS (SELECT FROM remount.tickets WHERE session = _due.id) THEN
            UPDATE remount.sessions SET evict_at = greatest(_spared_until, _now + 1) WHERE id = _due.id;
        ELSE
            DELETE FROM remount.messages WHERE session = _due.id;
            DELETE FROM remount.receipts WHERE session = _due.id;
            DELETE FROM remount.sessions WHERE id = _due.id;
            RETURN NEXT _due;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION remount.remove_expired_receipts(_now bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _expired record;
BEGIN
    FOR _expired IN
        SELECT session, key FROM remount.receipts WHERE expires <= _now ORDER BY expires LIMIT 8 FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM remount.receipts WHERE session = _expired.session AND key = _expired.key;
    END LOOP;
END $$;
