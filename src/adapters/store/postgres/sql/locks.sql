-- Locks, and the signals to those who hold or await them.

-- Null unless the session has a ticket, and its first ticket's owner has a lease.
CREATE FUNCTION remount.live_holder(_session bytea, _now bigint) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT id FROM remount.owners WHERE expires > _now
        AND id = (SELECT owner FROM remount.tickets WHERE session = _session ORDER BY place LIMIT 1));
END $$;

-- It also removes a few owners that have neither a lease nor a ticket.
CREATE FUNCTION remount.extend_lease(_owner bigint, _lease bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := remount.now();
BEGIN
    INSERT INTO remount.owners VALUES (_owner, _now + _lease) ON CONFLICT (id) DO UPDATE SET expires = excluded.expires;
    DELETE FROM remount.owners WHERE id = ANY (ARRAY(
        SELECT id FROM remount.owners
        WHERE expires < _now AND (SELECT true FROM remount.tickets WHERE owner = owners.id LIMIT 1) IS NULL
        LIMIT 8 FOR UPDATE SKIP LOCKED));
END $$;

-- Takes a ticket out of its queue. If another comes first by that, returns its number if it has the same owner,
-- and otherwise notifies its owner.
CREATE FUNCTION remount.remove_ticket(_owner bigint, _number bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    _session bytea;
    _place bigint;
    _next record;
BEGIN
    PERFORM pg_advisory_xact_lock(remount.latch(session))
    FROM remount.tickets WHERE owner = _owner AND number = _number;
    DELETE FROM remount.tickets WHERE owner = _owner AND number = _number
    RETURNING session, place INTO _session, _place;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    DELETE FROM remount.signals WHERE owner = _owner AND number = _number;
    SELECT owner, number, place INTO _next FROM remount.tickets WHERE session = _session ORDER BY place LIMIT 1;
    IF _next.place < _place THEN
        RETURN NULL;
    END IF;
    -- `coalesce` keeps the planner from looking among all of the owner's turns.
    UPDATE remount.sessions SET runner = NULL WHERE id = _session AND coalesce(runner, 0) = _owner;
    IF _next.owner <> _owner THEN
        PERFORM pg_notify('remount_' || _next.owner, _next.number::text);
        RETURN NULL;
    END IF;
    RETURN _next.number;
END $$;

-- Queues a ticket unless it is queued. If it comes first, gives its place, which the holder's writes must name.
-- Otherwise gives the time that is left of the holder's lease.
CREATE PROCEDURE remount.join_queue(
    _name bytea, _owner bigint, _number bigint, _lease bigint,
    INOUT _place bigint DEFAULT NULL, INOUT _wait bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _session bytea := sha256(_name);
    _now bigint;
    _first record;
BEGIN
    CALL remount.start(true);
    PERFORM pg_advisory_xact_lock(remount.latch(_session));
    _now := remount.now();
    INSERT INTO remount.tickets (owner, number, session) VALUES (_owner, _number, _session) ON CONFLICT DO NOTHING;
    LOOP
        SELECT owner, number, place INTO STRICT _first
        FROM remount.tickets WHERE session = _session ORDER BY place LIMIT 1;
        IF _first.owner = _owner AND _first.number = _number THEN
            _place := _first.place;
            UPDATE remount.sessions SET runner = _owner WHERE id = _session AND coalesce(turn_due, -1) >= 0;
            EXIT;
        END IF;
        _wait := coalesce((SELECT expires FROM remount.owners WHERE id = _first.owner), 0) - _now;
        EXIT WHEN _wait > 0 OR _first.owner = _owner;
        PERFORM remount.remove_ticket(_first.owner, _first.number);
    END LOOP;
    -- All of an owner's calls would otherwise wait in turn for this one row.
    IF NOT EXISTS (SELECT FROM remount.owners WHERE id = _owner AND expires > _now + _lease * 3 / 4) THEN
        PERFORM remount.extend_lease(_owner, _lease);
    END IF;
    COMMIT;
END $$;

-- If a crash undoes this, the owner's next `tend` or the end of its lease does it again.
CREATE PROCEDURE remount.leave_queue(_owner bigint, _number bigint, INOUT _next bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL remount.start(false);
    _next := remount.remove_ticket(_owner, _number);
    COMMIT;
END $$;

-- An owner's regular call. It extends the lease if one is given, and removes the tickets that are numbered below
-- `_issued` and are not `_live`. It gives the waiters that come first by that, and the signals that are not `_heard`.
CREATE PROCEDURE remount.tend(
    _owner bigint, _lease bigint, _issued bigint, _live bigint[], _heard bigint[],
    INOUT _woken bigint[] DEFAULT '{}',
    INOUT _ids bigint[] DEFAULT NULL, INOUT _names bytea[] DEFAULT NULL, INOUT _bodies bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    -- Until then an owner that comes back keeps every lock that nobody else wanted.
    _forgotten bigint := remount.now() - 10 * 60 * 1000;
    _dead bigint;
    _number bigint;
BEGIN
    CALL remount.start(false);
    IF _lease IS NOT NULL THEN
        PERFORM remount.extend_lease(_owner, _lease);
    END IF;
    FOREACH _number IN ARRAY ARRAY(
        SELECT number FROM remount.tickets WHERE owner = _owner AND number < _issued
        EXCEPT SELECT unnest(_live) LIMIT 500
    ) LOOP
        COMMIT;
        CALL remount.start(false);
        _woken := _woken || array_remove(ARRAY[remount.remove_ticket(_owner, _number)], NULL);
    END LOOP;

    _dead := (SELECT id FROM remount.owners WHERE expires < _forgotten LIMIT 1);
    FOREACH _number IN ARRAY ARRAY(SELECT number FROM remount.tickets WHERE owner = _dead LIMIT 100) LOOP
        COMMIT;
        CALL remount.start(false);
        PERFORM remount.remove_ticket(_dead, _number) FROM remount.owners WHERE id = _dead AND expires < _forgotten;
    END LOOP;

    DELETE FROM remount.signals WHERE owner = _owner AND id = ANY (_heard);
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(name), '{}'), coalesce(array_agg(body), '{}')
    INTO _ids, _names, _bodies FROM (SELECT * FROM remount.signals WHERE owner = _owner ORDER BY id LIMIT 1000) waiting;
    COMMIT;
END $$;

CREATE PROCEDURE remount.signal(
    _name bytea, _body bytea, _call bigint, _remember_for bigint, INOUT _is_held boolean DEFAULT true
) LANGUAGE plpgsql AS $$
DECLARE
    _session bytea := sha256(_name);
    _to record;
BEGIN
    CALL remount.start(true);
    PERFORM pg_advisory_xact_lock(remount.latch(_session));
    IF NOT EXISTS (SELECT FROM remount.calls WHERE id = _call) THEN
        _is_held := remount.live_holder(_session, remount.now()) IS NOT NULL;
        IF _is_held THEN
            FOR _to IN SELECT owner, max(number) AS number FROM remount.tickets WHERE session = _session GROUP BY 1 LOOP
                INSERT INTO remount.signals (owner, number, name, body) VALUES (_to.owner, _to.number, _name, _body);
                PERFORM pg_notify('remount_' || _to.owner, '');
            END LOOP;
            PERFORM remount.remember_call(_call, _remember_for);
        END IF;
    END IF;
    COMMIT;
END $$;
