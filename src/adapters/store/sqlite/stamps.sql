-- Gives a session a new stamp whenever its transcript changes, also when the writer knows of no stamps.

ALTER TABLE sessions ADD COLUMN stamp INTEGER;
CREATE TRIGGER message_added AFTER INSERT ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id = new.session; END;
CREATE TRIGGER message_changed AFTER UPDATE ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id IN (old.session, new.session); END;
CREATE TRIGGER message_removed AFTER DELETE ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id = old.session; END;
