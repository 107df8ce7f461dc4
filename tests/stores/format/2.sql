PRAGMA application_id = 1919774324;
PRAGMA user_version = 2;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE sessions (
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
INSERT INTO sessions VALUES(1,'4:acme/main','{"unfinished":{"turn":"r51ykqwf5gd319ad1zs4r7","retried":null,"request":"{\"agent\":null,\"model\":null,\"fallbacks\":[],\"singleAttempt\":false,\"history\":null,\"instructions\":[],\"thinking\":null,\"contextBudget\":null,\"timeout\":null,\"traceId\":null,\"userId\":\"u7\",\"trigger\":\"user\",\"unnamed\":false,\"hadContext\":false,\"tools\":[{\"everywhere\":[{\"deny\":{\"names\":[],\"globs\":[\"wipe*\"]}}],\"byProvider\":{\"a\":[[null,{\"allow\":[{\"names\":[\"send_letter\",\"wipe_disk\"],\"globs\":[]}]}]]}}],\"subagentTools\":[],\"nativeTools\":null,\"budget\":{\"maxCost\":null,\"maxTokens\":null},\"sandbox\":null,\"workspace\":null,\"depth\":0,\"maxDepth\":1,\"steps\":100}","key":{"key":"42d9f8b63022a2b1a4f0869d68680ebb","prompt":"3c1403fd44df035568fedd52f93db47a"},"state":"awaiting_approval","due":1798558289002,"acted":true,"actedUnseen":false,"held":["call_20","call_21"],"approvals":[{"call":"call_20","pending":{"id":"r51ykqwf5gd319ad1zs4r7-2","name":"send_letter","arguments":{"to":"sales","text":"Paid."},"expires":1799163086914},"answer":"approved"},{"call":"call_21","pending":{"id":"r51ykqwf5gd319ad1zs4r7-3","name":"send_letter","arguments":{"to":"press","text":"Paid."},"expires":1799163086914},"answer":{"denied":"not the press"}}],"steering":[{"role":"user","parts":[{"text":"Be brief."}],"turn":"r51ykqwf5gd319ad1zs4r7","time":1798558286959,"journal":"steering"}],"resumes":0,"reported":{"messages":4,"spend":{"steps":2,"usage":{"prompt":200,"completion":20,"cached":0,"cacheWrite":0,"reasoning":0},"costUsd":0.0,"lacksAPrice":true}}}}',1798558287004,NULL,0,-1934858533723658529);
CREATE TABLE totals (recent INTEGER NOT NULL, unnamed INTEGER NOT NULL);
INSERT INTO totals VALUES(1,0);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    body TEXT NOT NULL
);
INSERT INTO messages VALUES(1,1,'{"role":"user","parts":[{"text":"Tell everyone."}],"turn":"r51ykqwf5gd319ad1zs4r7","time":1798558286768}');
INSERT INTO messages VALUES(2,1,'{"role":"assistant","parts":[{"call":{"id":"call_10","name":"send_letter","arguments":{"to":"billing","text":"Paid."}}}],"turn":"r51ykqwf5gd319ad1zs4r7","time":1798558286809,"journal":{"step":{"by":{"model":"a/m","harness":"pi","profile":null},"steps":1,"spend":{"steps":1,"usage":{"prompt":100,"completion":10,"cached":0,"cacheWrite":0,"reasoning":0},"costUsd":0.0,"lacksAPrice":true},"calls":[{"number":1,"effect":"idempotent"}]}}}');
INSERT INTO messages VALUES(3,1,'{"role":"tool","parts":[{"result":{"callId":"call_10","text":"The letter is in the outbox."}}],"turn":"r51ykqwf5gd319ad1zs4r7","time":1798558286893}');
INSERT INTO messages VALUES(4,1,'{"role":"assistant","parts":[{"text":"Two more."},{"call":{"id":"call_20","name":"send_letter","arguments":{"to":"sales","text":"Paid."}}},{"call":{"id":"call_21","name":"send_letter","arguments":{"to":"press","text":"Paid."}}}],"turn":"r51ykqwf5gd319ad1zs4r7","time":1798558286915,"journal":{"step":{"by":{"model":"a/m","harness":"pi","profile":null},"steps":2,"spend":{"steps":2,"usage":{"prompt":200,"completion":20,"cached":0,"cacheWrite":0,"reasoning":0},"costUsd":0.0,"lacksAPrice":true},"calls":[{"number":2,"effect":"idempotent"},{"number":3,"effect":"idempotent"}]}}}');
CREATE TABLE receipts (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key TEXT NOT NULL,
    expires INTEGER NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (session, key)
);
INSERT INTO receipts VALUES(1,'42d9f8b63022a2b1a4f0869d68680ebb',1798644686938,'{"key":"42d9f8b63022a2b1a4f0869d68680ebb","prompt":"3c1403fd44df035568fedd52f93db47a","turn":"r51ykqwf5gd319ad1zs4r7","acted":true,"result":null,"expires":1798644686934}');
CREATE TABLE pauses (key TEXT PRIMARY KEY, expires INTEGER NOT NULL, body TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE clock (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    wall INTEGER NOT NULL,
    boot TEXT,
    uptime INTEGER
);
INSERT INTO clock VALUES(0,1798558286776,1798558286776,'an earlier boot',17521962);
CREATE TABLE tickets (
    position INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    owner INTEGER NOT NULL,
    number INTEGER NOT NULL,
    UNIQUE (owner, number)
);
CREATE TABLE open_turns (session TEXT PRIMARY KEY, due INTEGER NOT NULL, locked INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO open_turns VALUES('4:acme/main',1798558289004,0);
CREATE TABLE signals (id INTEGER PRIMARY KEY, owner INTEGER NOT NULL, session TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX sessions_recent ON sessions (written) WHERE spared_until IS NULL;
CREATE INDEX sessions_spared ON sessions (spared_until) WHERE spared_until IS NOT NULL;
CREATE INDEX sessions_unnamed ON sessions (written) WHERE spared_until IS NULL AND unnamed;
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
CREATE INDEX messages_by_session ON messages (session);
CREATE TRIGGER message_added AFTER INSERT ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id = new.session; END;
CREATE TRIGGER message_changed AFTER UPDATE ON messages
BEGIN UPDATE sessions SET stamp = random() WHERE id IN (old.session, new.session); END;
CREATE TRIGGER message_removed AFTER DELETE ON messages
BEGIN UPDATE OR IGNORE sessions SET stamp = NULL WHERE id = old.session AND stamp IS NOT NULL; END;
CREATE INDEX receipts_by_expiry ON receipts (expires);
CREATE INDEX pauses_by_expiry ON pauses (expires);
CREATE INDEX tickets_by_session ON tickets (session);
CREATE INDEX turns_by_due ON open_turns (due) WHERE NOT locked;
CREATE TRIGGER ticket_added AFTER INSERT ON tickets
BEGIN UPDATE open_turns SET locked = 1 WHERE session = new.session AND NOT locked; END;
CREATE TRIGGER ticket_removed AFTER DELETE ON tickets
BEGIN
    UPDATE open_turns SET locked = 0
    WHERE session = old.session AND NOT EXISTS (SELECT 1 FROM tickets WHERE session = old.session);
END;
CREATE INDEX signals_by_owner ON signals (owner);
COMMIT;
