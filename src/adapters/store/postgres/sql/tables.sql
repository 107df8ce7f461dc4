-- Times are milliseconds since the Unix epoch, on the server's clock. Names and records are UTF-8 in `bytea`, which
-- holds any character and sorts by bytes, whatever the database's encoding and locale.
-- A session's `id` is the SHA-256 of its name, since a name may be too long for an index.

CREATE TABLE remount.sessions (
    id bytea PRIMARY KEY,
    name bytea NOT NULL,
    state bytea,
    length bigint NOT NULL,
    checkpoint bigint NOT NULL,
    -- Differs for any two transcripts that the session has had.
    stamp text NOT NULL,
    written bigint NOT NULL,
    named boolean NOT NULL,
    -- False once the session is beyond `max_sessions`, and only waits for its eviction.
    counted boolean NOT NULL,
    evict_at bigint,
    turn_due bigint,
    -- The owner that runs the open turn. It keeps running turns out of the index of those that may be due.
    runner bigint
);
CREATE INDEX sessions_by_name ON remount.sessions (substr(name, 1, 1024));
CREATE INDEX sessions_by_age ON remount.sessions (named, written) WHERE counted;
CREATE INDEX sessions_to_evict ON remount.sessions (evict_at) WHERE evict_at IS NOT NULL AND turn_due IS NULL;
CREATE INDEX turns_by_name ON remount.sessions (substr(name, 1, 1024)) WHERE turn_due IS NOT NULL;
CREATE INDEX turns_waiting ON remount.sessions (turn_due) WHERE turn_due IS NOT NULL AND runner IS NULL;
CREATE INDEX turns_running ON remount.sessions (runner) WHERE runner IS NOT NULL;

-- How many sessions are counted. The sums are spread over rows, so that writers seldom wait for each other.
CREATE TABLE remount.totals (part integer PRIMARY KEY, named bigint NOT NULL, unnamed bigint NOT NULL);

CREATE TABLE remount.messages (session bytea, place bigint, body bytea NOT NULL, PRIMARY KEY (session, place));

CREATE TABLE remount.receipts (
    session bytea,
    key text COLLATE "C",
    body bytea NOT NULL,
    -- What replaces the body on a reset, if the body has text.
    without_text bytea,
    expires bigint NOT NULL,
    PRIMARY KEY (session, key)
);
CREATE INDEX ON remount.receipts (expires);

CREATE TABLE remount.pauses (key text COLLATE "C" PRIMARY KEY, body bytea NOT NULL, expires bigint NOT NULL);
CREATE INDEX ON remount.pauses (expires);

-- One lease for each open store.
CREATE TABLE remount.owners (id bigint PRIMARY KEY, expires bigint NOT NULL);

-- Each session's holder and waiters, in the order of `place`.
CREATE TABLE remount.tickets (
    owner bigint,
    number bigint,
    session bytea NOT NULL,
    place bigint GENERATED ALWAYS AS IDENTITY,
    -- The last write that was applied, and what it evicted, in case it is sent again.
    serial bigint NOT NULL DEFAULT 0,
    evicted_names bytea[],
    evicted_named boolean[],
    evicted_states bytea[],
    PRIMARY KEY (owner, number)
);
CREATE INDEX ON remount.tickets (session, place);

-- Each waits until its owner has heard it, or until the ticket that it was sent to goes.
CREATE TABLE remount.signals (
    owner bigint,
    id bigint GENERATED ALWAYS AS IDENTITY,
    number bigint NOT NULL,
    name bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (owner, id)
);

-- The swaps, signals and claims that have taken effect, for as long as they may be sent again.
CREATE TABLE remount.calls (id bigint PRIMARY KEY, expires bigint NOT NULL, claimed bytea[]);
CREATE INDEX ON remount.calls (expires);
