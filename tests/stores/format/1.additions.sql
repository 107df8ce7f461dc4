-- What later builds added to a file of format 1, without raising its version.

-- One row: the file's time, and what the machine's clocks showed then.
CREATE TABLE clock (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, wall INTEGER NOT NULL, boot TEXT, uptime INTEGER);

-- A session is unnamed while this equals `written`, so a write that leaves it alone names the session.
ALTER TABLE sessions ADD COLUMN written_unnamed INTEGER;
CREATE INDEX sessions_unnamed ON sessions (written) WHERE spared_until IS NULL AND written_unnamed IS written;

-- How many of the sessions within retention are unnamed.
ALTER TABLE totals ADD COLUMN unnamed INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER unnamed_added AFTER INSERT ON sessions WHEN new.spared_until IS NULL AND new.written_unnamed IS new.written
BEGIN UPDATE totals SET unnamed = unnamed + 1; END;
CREATE TRIGGER unnamed_removed AFTER DELETE ON sessions WHEN old.spared_until IS NULL AND old.written_unnamed IS old.written
BEGIN UPDATE totals SET unnamed = unnamed - 1; END;
CREATE TRIGGER unnamed_moved AFTER UPDATE ON sessions
WHEN (new.spared_until IS NULL AND new.written_unnamed IS new.written)
  != (old.spared_until IS NULL AND old.written_unnamed IS old.written)
BEGIN UPDATE totals SET unnamed = unnamed + iif(new.spared_until IS NULL AND new.written_unnamed IS new.written, 1, -1); END;

ALTER TABLE sessions ADD COLUMN stamp INTEGER;
CREATE TRIGGER message_added AFTER INSERT ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id = new.session; END;
CREATE TRIGGER message_changed AFTER UPDATE ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id IN (old.session, new.session); END;
CREATE TRIGGER message_removed AFTER DELETE ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id = old.session; END;
