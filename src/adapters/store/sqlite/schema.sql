-- The current format. A migration runs this too, to be given whatever its file lacks.

CREATE TABLE IF NOT EXISTS sessions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    written INTEGER NOT NULL,
    -- Set once the session is past retention but spared: when to look at it again.
    spared_until INTEGER,
    unnamed INTEGER NOT NULL DEFAULT 0,
    -- Changes whenever the transcript does.
    stamp INTEGER
);
CREATE INDEX IF NOT EXISTS sessions_recent ON sessions (written) WHERE spared_until IS NULL;
CREATE INDEX IF NOT EXISTS sessions_spared ON sessions (spared_until) WHERE spared_until IS NOT NULL;
CREATE INDEX sessions_unnamed ON sessions (written) WHERE spared_until IS NULL AND unnamed;

-- How many sessions are within retention, and how many of those are unnamed. Counting them would scan an index
-- on every write.
CREATE TABLE totals (recent INTEGER NOT NULL, unnamed INTEGER NOT NULL);
INSERT INTO totals SELECT count(*), coalesce(sum(unnamed), 0) FROM sessions WHERE spared_until IS NULL;
CREATE TRIGGER session_added AFTER INSERT ON sessions WHEN new.spared_until IS NULL
BEGIN UPDATE totals SET recent = recent + 1, unnamed = unnamed + new.unnamed; END;
CREATE TRIGGER session_removed AFTER DELETE ON sessions WHEN old.spared_until IS NULL
BEGIN UPDATE totals SET recent = recent - 1, unnamed = unnamed - old.unnamed; END;
CREATE TRIGGER session_moved AFTER UPDATE OF spared_until, unnamed ON sessions
WHEN (new.spared_until IS NULL) != (old.spared_until IS NULL) OR new.unnamed != old.unnamed
BEGIN
    UPDATE totals SET
        recent = recent + (new.spared_until IS NULL) - (old.spared_until IS NULL),
        unnamed = unnamed + (new.spared_until IS NULL AND new.unnamed) - (old.spared_until IS NULL AND old.unnamed);
END;

CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS messages_by_session ON messages (session);
CREATE TRIGGER message_added AFTER INSERT ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id = new.session; END;
CREATE TRIGGER message_changed AFTER UPDATE ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id IN (old.session, new.session); END;
-- This one cannot fail midway. Or SQLite would copy the text that is being deleted to a temporary file, to undo it.
CREATE TRIGGER message_removed AFTER DELETE ON messages
BEGIN UPDATE OR IGNORE sessions SET stamp = NULL WHERE id = old.session AND stamp IS NOT NULL; END;

CREATE TABLE IF NOT EXISTS receipts (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key TEXT NOT NULL,
    expires INTEGER NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (session, key)
);
CREATE INDEX IF NOT EXISTS receipts_by_expiry ON receipts (expires);

CREATE TABLE IF NOT EXISTS pauses (key TEXT PRIMARY KEY, expires INTEGER NOT NULL, body TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pauses_by_expiry ON pauses (expires);

-- One row: the file's time, and what the machine's clocks showed then.
CREATE TABLE IF NOT EXISTS clock (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    wall INTEGER NOT NULL,
    boot TEXT,
    uptime INTEGER
);

-- A session's first ticket holds its lock, and the others wait.
CREATE TABLE tickets (
    position INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    owner INTEGER NOT NULL,
    number INTEGER NOT NULL,
    UNIQUE (owner, number)
);
CREATE INDEX tickets_by_session ON tickets (session);

-- A turn is out of `turns_by_due` while its session has a ticket, so that a claim never meets the running ones.
CREATE TABLE open_turns (session TEXT PRIMARY KEY, due INTEGER NOT NULL, locked INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX turns_by_due ON open_turns (due) WHERE NOT locked;
CREATE TRIGGER ticket_added AFTER INSERT ON tickets
BEGIN UPDATE open_turns SET locked = 1 WHERE session = new.session AND NOT locked; END;
CREATE TRIGGER ticket_removed AFTER DELETE ON tickets
BEGIN
    UPDATE open_turns SET locked = 0
    WHERE session = old.session AND NOT EXISTS (SELECT 1 FROM tickets WHERE session = old.session);
END;

-- Signals that their owner has yet to collect.
CREATE TABLE signals (id INTEGER PRIMARY KEY, owner INTEGER NOT NULL, session TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX signals_by_owner ON signals (owner);
