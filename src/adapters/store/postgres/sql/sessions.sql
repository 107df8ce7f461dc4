-- Applies one write of a lock's holder, then evicts a little. A null argument stands for a value that is absent.
-- It gives no stamp from before if the write had been applied already.
CREATE PROCEDURE remount.write(
    _name bytea, _owner bigint, _number bigint, _place bigint, _serial bigint, _acknowledged bigint, _stamp text,
    _durable boolean, _max_idle bigint, _max_sessions bigint, _unnamed_only boolean,
    _unnamed boolean, _clear boolean, _erase boolean, _append bytea[],
    _state bytea, _checkpoint bigint, _turn_due_in bigint,
    _key text, _receipt bytea, _without_text bytea, _lifetime bigint,
    INOUT _stamp_before text DEFAULT NULL, INOUT _evicted_names bytea[] DEFAULT NULL,
    INOUT _evicted_named boolean[] DEFAULT NULL, INOUT _evicted_states bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _session bytea := sha256(_name);
    _now bigint;
    _applied bigint;
    _old remount.sessions;
    _new remount.sessions;
    _gone record;
    _more_named bigint := 0;
    _more_unnamed bigint := 0;
BEGIN
    CALL remount.start(true);
    -- A reload changes this without ending any connection.
    IF _durable AND current_setting('fsync') = 'off' THEN
        RAISE USING ERRCODE = 'RM003';
    END IF;
    PERFORM pg_advisory_xact_lock(remount.latch(_session));
    _now := remount.now();

    -- The fence: nobody gets ahead of a ticket, so one that came first still does if it is there. A server that has
    -- forgotten an acknowledged write has a journal with a hole in it, which also ends the lock.
    SELECT serial, evicted_names, evicted_named, evicted_states
    INTO _applied, _evicted_names, _evicted_named, _evicted_states
    FROM remount.tickets WHERE owner = _owner AND number = _number AND place + 0 = _place;
    IF NOT FOUND OR _applied < _acknowledged OR _applied > _serial THEN
        RAISE USING ERRCODE = 'RM002', MESSAGE = 'the session''s lock was lost';
    ELSIF _applied = _serial THEN
        COMMIT;
        RETURN;
    END IF;

    SELECT * INTO _old FROM remount.sessions WHERE id = _session FOR UPDATE;
    _stamp_before := coalesce(_old.stamp, '');
    _new := _old;
    IF _clear OR _old.id IS NULL THEN
        DELETE FROM remount.messages WHERE session = _session;
        _new.length := 0;
    END IF;
    IF _erase THEN
        UPDATE remount.receipts SET body = without_text, without_text = NULL
        WHERE session = _session AND without_text IS NOT NULL;
    END IF;
    INSERT INTO remount.messages
    SELECT _session, _new.length + nth - 1, body FROM unnest(_append) WITH ORDINALITY AS appended (body, nth);
    _new.length := _new.length + cardinality(_append);
    IF _state IS NOT NULL THEN
        _new.state := nullif(_state, '{}');
        _new.checkpoint := _checkpoint;
        _new.turn_due := _now + _turn_due_in;
    END IF;
    IF _key IS NOT NULL THEN
        INSERT INTO remount.receipts VALUES (_session, _key, _receipt, _without_text, _now + _lifetime)
        ON CONFLICT (session, key) DO UPDATE
        SET body = excluded.body, without_text = excluded.without_text, expires = excluded.expires;
    END IF;

    IF _old.counted THEN
        _more_named := -_old.named::integer;
        _more_unnamed := -(NOT _old.named)::integer;
    END IF;
    IF _new.length = 0 AND _new.state IS NULL THEN
        DELETE FROM remount.sessions WHERE id = _session;
    ELSE
        _new.named := coalesce(_old.named, false) OR NOT _unnamed;
        _new.evict_at := CASE WHEN NOT (_new.named AND _unnamed_only) THEN _now + _max_idle + 1 END;
        _new.runner := CASE WHEN _new.turn_due IS NOT NULL THEN _owner END;
        _more_named := _more_named + _new.named::integer;
        _more_unnamed := _more_unnamed + (NOT _new.named)::integer;
        UPDATE remount.sessions
        SET state = CASE WHEN _state IS NULL THEN state ELSE _new.state END, length = _new.length,
            checkpoint = _new.checkpoint, stamp = _stamp, written = _now, named = _new.named, counted = true,
            evict_at = _new.evict_at, turn_due = _new.turn_due, runner = _new.runner
        WHERE id = _session;
        IF NOT FOUND THEN
            INSERT INTO remount.sessions VALUES (
                _session, _name, _new.state, _new.length, coalesce(_checkpoint, 0), _stamp, _now, _new.named, true,
                _new.evict_at, _new.turn_due, _new.runner);
        END IF;
    END IF;

    IF _max_sessions IS NOT NULL THEN
        _gone := remount.limit_sessions(
            _max_sessions, _unnamed_only, _more_unnamed + CASE WHEN _unnamed_only THEN 0 ELSE _more_named END, _now);
        _more_named := _more_named - _gone._named;
        _more_unnamed := _more_unnamed - _gone._unnamed;
    END IF;
    SELECT array_agg(name), array_agg(named), array_agg(coalesce(state, '{}')),
        _more_named - count(*) FILTER (WHERE counted AND named),
        _more_unnamed - count(*) FILTER (WHERE counted AND NOT named)
    INTO _evicted_names, _evicted_named, _evicted_states, _more_named, _more_unnamed FROM remount.evict(_now);
    UPDATE remount.tickets
    SET serial = _serial, evicted_names = _evicted_names, evicted_named = _evicted_named,
        evicted_states = _evicted_states
    WHERE owner = _owner AND number = _number;
    -- Others may wait for the rows of these two steps. They come last, so that no wait runs in a circle.
    PERFORM remount.remove_expired_receipts(_now);
    IF _more_named <> 0 OR _more_unnamed <> 0 THEN
        INSERT INTO remount.totals AS totals VALUES (pg_backend_pid() % 64, _more_named, _more_unnamed)
        ON CONFLICT (part) DO UPDATE SET named = totals.named + _more_named, unnamed = totals.unnamed + _more_unnamed;
    END IF;
    COMMIT;
END $$;

-- Being stable, it sees one moment throughout. It reads the page if one is given, and otherwise from the place
-- `_from`, or from the checkpoint if that is null. It gives no messages if the caller's copy has them.
CREATE FUNCTION remount.read(
    _name bytea, _key text, _from bigint, _page_before bigint, _page_most bigint, _copy_stamp text, _copy_from bigint,
    OUT _now bigint, OUT _state bytea, OUT _receipt bytea, OUT _expires bigint,
    OUT _stamp text, OUT _skipped bigint, OUT _messages bytea[]
) STABLE LANGUAGE plpgsql AS $$
DECLARE
    _session bytea := sha256(_name);
    _end bigint;
    _checkpoint bigint;
BEGIN
    PERFORM remount.enter();
    _now := remount.now();
    SELECT state, stamp, least(length, _page_before), checkpoint INTO _state, _stamp, _end, _checkpoint
    FROM remount.sessions WHERE id = _session;
    SELECT body, expires INTO _receipt, _expires FROM remount.receipts WHERE session = _session AND key = _key;
    _end := coalesce(_end, 0);
    _skipped := greatest(least(coalesce(_end - _page_most, _from, _checkpoint), _end), 0);
    IF (_stamp = _copy_stamp AND _copy_from <= _skipped) IS NOT TRUE THEN
        _messages := ARRAY(
            SELECT body FROM remount.messages
            WHERE session = _session AND place >= _skipped AND place < _end ORDER BY place);
    END IF;
END $$;

-- Lists the names from `_start` up to, but without, `_end`. The indexes hold only the beginning of each name.
CREATE FUNCTION remount.list(_start bytea, _end bytea, _only_open boolean, _most bigint)
RETURNS TABLE (_name bytea, _state bytea, _idle bigint, _is_locked boolean) STABLE LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := remount.now();
BEGIN
    PERFORM remount.enter();
    -- A plan for these very values stops at the limit, and takes the index of open turns if it can.
    PERFORM set_config('plan_cache_mode', 'force_custom_plan', true), set_config('enable_sort', 'off', true);
    RETURN QUERY
    SELECT name, state, _now - written, remount.live_holder(id, _now) IS NOT NULL FROM (
        SELECT * FROM remount.sessions
        WHERE substr(name, 1, 1024) BETWEEN substr(_start, 1, 1024) AND substr(_end, 1, 1024)
            AND name >= _start AND name < _end AND (NOT _only_open OR turn_due IS NOT NULL)
        ORDER BY substr(name, 1, 1024), name LIMIT _most
    ) page;
END $$;

-- If a crash undoes a claim, the turn is only claimed again sooner.
CREATE PROCEDURE remount.claim_due_turns(
    _most bigint, _time bigint, _call bigint, _remember_for bigint, INOUT _names bytea[] DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := remount.now();
    _dead bigint;
BEGIN
    CALL remount.start(false);
    PERFORM pg_advisory_xact_lock(remount.latch(int8send(_call)));
    SELECT claimed INTO _names FROM remount.calls WHERE id = _call;
    IF FOUND THEN
        COMMIT;
        RETURN;
    END IF;
    FOR _dead IN SELECT id FROM remount.owners WHERE expires <= _now LOOP
        UPDATE remount.sessions SET runner = NULL
        WHERE id = ANY (ARRAY(SELECT id FROM remount.sessions WHERE runner = _dead LIMIT 2000 FOR UPDATE SKIP LOCKED));
    END LOOP;
    WITH claimed AS (
        UPDATE remount.sessions SET turn_due = _now + _time WHERE id = ANY (ARRAY(
            SELECT id FROM remount.sessions
            WHERE turn_due <= _now AND runner IS NULL AND remount.live_holder(id, _now) IS NULL
            ORDER BY turn_due LIMIT _most FOR UPDATE SKIP LOCKED))
        RETURNING name
    )
    SELECT ARRAY(SELECT name FROM claimed) INTO _names;
    IF _names <> '{}' THEN
        PERFORM remount.remember_call(_call, _remember_for, _names);
    END IF;
    COMMIT;
END $$;
