-- Gives the pauses under `_keys` in that order, with null for a key that has none, or all pauses if there are no keys.
CREATE FUNCTION remount.read_pauses(_keys text[], OUT _now bigint, OUT _bodies bytea[]) STABLE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM remount.enter();
    _now := remount.now();
    IF _keys IS NULL THEN
        _bodies := ARRAY(SELECT body FROM remount.pauses);
    ELSE
        _bodies := ARRAY(
            SELECT (SELECT body FROM remount.pauses WHERE key = wanted)
            FROM unnest(_keys) WITH ORDINALITY AS asked (wanted, nth) ORDER BY nth);
    END IF;
END $$;

-- Replaces a pause whose text is `_expected`. Null stands for no pause. It gives the text that it found.
CREATE PROCEDURE remount.swap_pause(
    _key text, _expected bytea, _new bytea, _lifetime bigint, _call bigint, _remember_for bigint,
    INOUT _swapped boolean DEFAULT true, INOUT _current bytea DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    _now bigint := remount.now();
BEGIN
    -- A pause that a crash undoes costs one more failed request.
    CALL remount.start(false);
    PERFORM pg_advisory_xact_lock(remount.latch(convert_to(_key, 'UTF8')));
    IF NOT EXISTS (SELECT FROM remount.calls WHERE id = _call) THEN
        SELECT body INTO _current FROM remount.pauses WHERE key = _key FOR UPDATE;
        _swapped := _current IS NOT DISTINCT FROM _expected;
        IF _swapped THEN
            IF _new IS NULL THEN
                DELETE FROM remount.pauses WHERE key = _key;
            ELSE
                INSERT INTO remount.pauses VALUES (_key, _new, _now + _lifetime)
                ON CONFLICT (key) DO UPDATE SET body = excluded.body, expires = excluded.expires;
            END IF;
            DELETE FROM remount.pauses WHERE key = ANY (ARRAY(
                SELECT key FROM remount.pauses WHERE expires <= _now ORDER BY expires LIMIT 8 FOR UPDATE SKIP LOCKED));
            PERFORM remount.remember_call(_call, _remember_for);
        END IF;
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE remount.clear_pauses() LANGUAGE plpgsql AS $$
BEGIN
    CALL remount.start(true);
    DELETE FROM remount.pauses;
    COMMIT;
END $$;
