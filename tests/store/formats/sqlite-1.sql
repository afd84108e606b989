CREATE TABLE swarmboard_boards (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0,
    floor INTEGER NOT NULL DEFAULT 0,
    time INTEGER NOT NULL DEFAULT 0,
    alarm INTEGER NOT NULL DEFAULT 9007199254740991,
    changes INTEGER NOT NULL DEFAULT 0,
    work INTEGER NOT NULL DEFAULT 0,
    releases INTEGER NOT NULL DEFAULT 0,
    setup INTEGER NOT NULL DEFAULT 0,
    holds INTEGER NOT NULL DEFAULT 0,
    positions INTEGER NOT NULL DEFAULT 0,
    posting INTEGER NOT NULL DEFAULT 0,
    manual_clock INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE swarmboard_format (version INTEGER NOT NULL);
CREATE TABLE swarmboard_log (
    board INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    key TEXT,
    task TEXT,
    agent TEXT NOT NULL,
    time INTEGER NOT NULL,
    follows INTEGER,
    in_run INTEGER,
    recent INTEGER,
    reason TEXT,
    reads TEXT,
    value TEXT,
    PRIMARY KEY (board, revision, seq)
);
CREATE TABLE swarmboard_records (
    board INTEGER NOT NULL,
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    version INTEGER NOT NULL,
    expires INTEGER,
    agent TEXT NOT NULL,
    time INTEGER NOT NULL,
    value TEXT,
    PRIMARY KEY (board, space, key)
);
CREATE TABLE swarmboard_task_rows (
    board INTEGER NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    priority INTEGER NOT NULL,
    position INTEGER NOT NULL,
    version INTEGER NOT NULL,
    claim INTEGER,
    expires INTEGER,
    agent TEXT,
    attempts INTEGER NOT NULL,
    gate INTEGER NOT NULL,
    root TEXT,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    posted INTEGER,
    posted_seq INTEGER,
    detail TEXT NOT NULL,
    context TEXT NOT NULL,
    result TEXT,
    PRIMARY KEY (board, id)
);
CREATE VIEW swarmboard_entries AS
SELECT b.name AS board, key, value, version, agent,
    datetime(r.time / 1e6, 'unixepoch', 'subsec') AS time,
    datetime(expires / 1e6, 'unixepoch', 'subsec') AS expires
FROM swarmboard_records r JOIN swarmboard_boards b ON b.id = r.board
WHERE space = 'entry' AND value IS NOT NULL;
CREATE VIEW swarmboard_events AS
SELECT b.name AS board, l.revision, seq, type, key, task, agent,
    datetime(l.time / 1e6, 'unixepoch', 'subsec') AS time, value, reason
FROM swarmboard_log l JOIN swarmboard_boards b ON b.id = l.board
WHERE l.revision >= b.floor;
CREATE VIEW swarmboard_heads AS
SELECT id, name, floor, alarm, releases, setup, holds, posting, manual_clock,
    ifnull(l.revision, b.revision) AS revision,
    iif(l.time > b.time, l.time, b.time) AS time,
    changes + ifnull(l.revision - b.revision, 0) AS changes,
    work + posting * ifnull(l.revision - b.revision, 0) AS work,
    positions + posting * ifnull(l.revision - b.revision, 0) AS positions,
    iif(l.follows, l.agent, NULL) AS follower
FROM swarmboard_boards b LEFT JOIN swarmboard_log l ON l.rowid = (
    SELECT rowid FROM swarmboard_log WHERE board = b.id AND revision >= b.revision
    ORDER BY revision DESC, seq DESC LIMIT 1
);
CREATE VIEW swarmboard_keyed_log AS
SELECT * FROM swarmboard_log WHERE recent IS NULL
UNION ALL SELECT * FROM swarmboard_log WHERE recent = 1;
CREATE INDEX swarmboard_log_by_agent ON swarmboard_log (board, agent, revision) WHERE seq = 0 AND follows IS NULL;
CREATE INDEX swarmboard_log_by_key ON swarmboard_log (board, key, revision)
    WHERE key IS NOT NULL AND recent IS NULL;
CREATE INDEX swarmboard_log_by_task ON swarmboard_log (board, task, revision) WHERE task IS NOT NULL AND in_run IS NULL;
CREATE INDEX swarmboard_log_by_type ON swarmboard_log (board, type, revision, seq) WHERE type <> 'put' AND type <> 'append' AND type <> 'task.posted' AND type <> 'task.claimed' AND type <> 'task.completed' AND type <> 'once';
CREATE INDEX swarmboard_log_recent ON swarmboard_log (board, key, revision) WHERE recent = 1;
CREATE INDEX swarmboard_records_by_expiry ON swarmboard_records (board, expires)
    WHERE expires IS NOT NULL;
CREATE VIEW swarmboard_tasks AS
SELECT b.name AS board, t.id, kind, status, agent, priority, attempts, context, result,
    detail ->> 'error' AS error, detail ->> 'parent' AS parent, coalesce(root, t.id) AS root,
    datetime(created / 1e6, 'unixepoch', 'subsec') AS created,
    datetime(updated / 1e6, 'unixepoch', 'subsec') AS updated
FROM swarmboard_task_rows t JOIN swarmboard_boards b ON b.id = t.board;
CREATE INDEX swarmboard_tasks_by_expiry ON swarmboard_task_rows (board, (CASE WHEN attempts > 0 OR gate = 2 THEN 1 ELSE 0 END), expires)
    WHERE expires IS NOT NULL;
CREATE INDEX swarmboard_tasks_by_root ON swarmboard_task_rows (board, root, position)
    WHERE root IS NOT NULL;
CREATE INDEX swarmboard_tasks_by_status ON swarmboard_task_rows (board, status, kind, position)
    WHERE position > 0 AND status <> 'RUNNING'
    AND (status <> 'PENDING' OR expires IS NOT NULL OR priority <> 0);
CREATE INDEX swarmboard_tasks_ready ON swarmboard_task_rows (board, kind, priority DESC, position)
    WHERE status = 'PENDING' AND expires IS NULL;
INSERT INTO swarmboard_format VALUES (1);
INSERT INTO swarmboard_boards VALUES (1, 'default', 20, 0, 1799078265760000, 1799078266751000, 22, 6, 0, 450662814783623, 156183969726358, 5, 0, 0);
INSERT INTO swarmboard_boards VALUES (2, 'second', 0, 0, 0, 9007199254740991, 0, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO swarmboard_records VALUES (1, 'schema', 'plan', 1, NULL, 'author', 1799078265748000, '{"type":"object"}');
INSERT INTO swarmboard_records VALUES (1, 'entry', 'plan', 3, NULL, 'author', 1799078265750000, '{"z":"é\u0000''","a":1180591620717411303424}');
INSERT INTO swarmboard_records VALUES (1, 'entry', 'gone', 5, NULL, 'author', 1799078265751000, NULL);
INSERT INTO swarmboard_records VALUES (1, 'entry', 'brief', 6, 1799078266751000, 'author', 1799078265751000, '1');
INSERT INTO swarmboard_records VALUES (1, 'stream', 'chat', 8, NULL, 'author', 1799078265752000, '2');
INSERT INTO swarmboard_records VALUES (1, 'subscription', 'inbox', -703489374759164, NULL, 'author', 1799078265753000, '{"on-inbox:inbox":{"kind":"on-inbox"}}');
INSERT INTO swarmboard_records VALUES (1, 'lock', 'code', 10, 4637318265754000, 'author', 1799078265754000, 'null');
INSERT INTO swarmboard_records VALUES (1, 'serial', '5:=line/1', -1051526672388832, NULL, 'author', 1799078265757000, '"running"');
INSERT INTO swarmboard_records VALUES (1, 'serial', '5:=line', -3650609595582855, NULL, 'author', 1799078265758000, '[1,2]');
INSERT INTO swarmboard_records VALUES (1, 'serial', '5:=line/2', -3650609595582855, NULL, 'author', 1799078265758000, '"queued"');
INSERT INTO swarmboard_records VALUES (1, 'needs', 'dependent', 16, NULL, 'author', 1799078265758000, '["running"]');
INSERT INTO swarmboard_records VALUES (1, 'dependent', '7:running/dependent', 16, NULL, 'author', 1799078265758000, '"dependent"');
INSERT INTO swarmboard_records VALUES (1, 'entry', 'token', 18, NULL, 'author', 1799078265759000, '"17:running"');
INSERT INTO swarmboard_records VALUES (1, 'memo', '6:asking/once/estimate', 21, NULL, 'author', 1799078265760000, '{"value":42,"reads":{"snapshot":20},"claim":20}');
INSERT INTO swarmboard_records VALUES (1, 'question', '664408cf42cb8db0ae0ce8f', 22, NULL, 'author', 1799078265761000, '{"question":"Go ahead?","details":null,"schema":{"type":"boolean"},"task":"asking","key":"6:asking/ask/0","memo":{"reads":{"snapshot":20},"basis":"7a2241d85c09e6915f935fcf1fdf9f09","claim":20}}');
INSERT INTO swarmboard_records VALUES (2, 'entry', 'plan', 1, NULL, 'author', 1799078265766000, '"of another board"');
INSERT INTO swarmboard_task_rows VALUES (1, 'done', 'write', 'COMPLETED', 0, 1, 13, 12, NULL, 'author', 1, 0, NULL, 1799078265755000, 1799078265757000, NULL, NULL, '{}', '{"n":1}', '"result"');
INSERT INTO swarmboard_task_rows VALUES (1, 'running', 'write', 'RUNNING', 0, 2, 17, 17, 4637318265758000, 'author', 1, 0, NULL, 1799078265757000, 1799078265758000, NULL, NULL, '{"has_dependents":true,"serial":"=line","place":1}', '{}', NULL);
INSERT INTO swarmboard_task_rows VALUES (1, 'queued', 'write', 'WAITING', 0, 3, 15, NULL, NULL, NULL, 0, 0, NULL, 1799078265758000, 1799078265758000, NULL, NULL, '{"serial":"=line","place":2,"queued":true}', '{}', NULL);
INSERT INTO swarmboard_task_rows VALUES (1, 'dependent', 'review', 'WAITING', 0, 4, 16, NULL, NULL, NULL, 0, 0, NULL, 1799078265758000, 1799078265758000, NULL, NULL, '{"has_dependencies":true,"unmet":1}', '{}', NULL);
INSERT INTO swarmboard_task_rows VALUES (1, 'asking', 'deploy', 'WAITING', 0, 5, 22, 20, NULL, NULL, 0, 0, NULL, 1799078265759000, 1799078265761000, NULL, NULL, '{"has_memos":true,"question":"664408cf42cb8db0ae0ce8f"}', '{}', NULL);
INSERT INTO swarmboard_log VALUES (1, 1, 0, 'schema.set', 'plan', NULL, 'author', 1799078265748000, NULL, NULL, NULL, NULL, NULL, '{"type":"object"}');
INSERT INTO swarmboard_log VALUES (1, 2, 0, 'put', 'plan', NULL, 'author', 1799078265749000, NULL, NULL, NULL, NULL, NULL, '{"draft":true}');
INSERT INTO swarmboard_log VALUES (1, 3, 0, 'put', 'plan', NULL, 'author', 1799078265750000, NULL, NULL, NULL, 'final', NULL, '{"z":"é\u0000''","a":1180591620717411303424}');
INSERT INTO swarmboard_log VALUES (1, 4, 0, 'put', 'gone', NULL, 'author', 1799078265751000, NULL, NULL, NULL, NULL, NULL, '1');
INSERT INTO swarmboard_log VALUES (1, 5, 0, 'delete', 'gone', NULL, 'author', 1799078265751000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard_log VALUES (1, 6, 0, 'put', 'brief', NULL, 'author', 1799078265751000, NULL, NULL, NULL, NULL, NULL, '1');
INSERT INTO swarmboard_log VALUES (1, 7, 0, 'append', 'chat//000000000001', NULL, 'author', 1799078265752000, NULL, NULL, NULL, NULL, NULL, '"one"');
INSERT INTO swarmboard_log VALUES (1, 7, 1, 'append', 'chat//000000000002', NULL, 'author', 1799078265752000, NULL, NULL, NULL, NULL, NULL, '"two"');
INSERT INTO swarmboard_log VALUES (1, 7, 2, 'append', 'chat//000000000003', NULL, 'author', 1799078265752000, NULL, NULL, NULL, NULL, NULL, '"dropped"');
INSERT INTO swarmboard_log VALUES (1, 8, 0, 'truncate', 'chat', NULL, 'author', 1799078265752000, NULL, NULL, NULL, NULL, NULL, '2');
INSERT INTO swarmboard_log VALUES (1, 9, 0, 'subscription.added', 'inbox', NULL, 'author', 1799078265753000, NULL, NULL, NULL, NULL, NULL, '{"name":"on-inbox:inbox","kind":"on-inbox"}');
INSERT INTO swarmboard_log VALUES (1, 10, 0, 'lock.acquired', 'code', NULL, 'author', 1799078265754000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard_log VALUES (1, 11, 0, 'task.posted', NULL, 'done', 'author', 1799078265755000, NULL, NULL, NULL, NULL, NULL, '{"kind":"write","context":{"n":1}}');
INSERT INTO swarmboard_log VALUES (1, 12, 0, 'task.claimed', NULL, 'done', 'author', 1799078265755000, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard_log VALUES (1, 13, 0, 'task.completed', NULL, 'done', 'author', 1799078265757000, NULL, NULL, NULL, NULL, NULL, '{"result":"result"}');
INSERT INTO swarmboard_log VALUES (1, 14, 0, 'task.posted', NULL, 'running', 'author', 1799078265757000, NULL, NULL, NULL, NULL, NULL, '{"kind":"write","context":{}}');
INSERT INTO swarmboard_log VALUES (1, 15, 0, 'task.posted', NULL, 'queued', 'author', 1799078265758000, NULL, NULL, NULL, NULL, NULL, '{"kind":"write","context":{}}');
INSERT INTO swarmboard_log VALUES (1, 16, 0, 'task.posted', NULL, 'dependent', 'author', 1799078265758000, NULL, NULL, NULL, NULL, NULL, '{"kind":"review","context":{}}');
INSERT INTO swarmboard_log VALUES (1, 17, 0, 'task.claimed', NULL, 'running', 'author', 1799078265758000, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard_log VALUES (1, 18, 0, 'put', 'token', NULL, 'author', 1799078265759000, 1, NULL, NULL, NULL, NULL, '"17:running"');
INSERT INTO swarmboard_log VALUES (1, 19, 0, 'task.posted', NULL, 'asking', 'author', 1799078265759000, 1, NULL, NULL, NULL, NULL, '{"kind":"deploy","context":{}}');
INSERT INTO swarmboard_log VALUES (1, 20, 0, 'task.claimed', NULL, 'asking', 'author', 1799078265760000, 1, NULL, NULL, NULL, NULL, NULL);
INSERT INTO swarmboard_log VALUES (1, 21, 0, 'once', NULL, 'asking', 'author', 1799078265760000, 1, NULL, NULL, NULL, NULL, '{"name":"estimate","result":42}');
INSERT INTO swarmboard_log VALUES (1, 22, 0, 'task.asked', NULL, 'asking', 'author', 1799078265761000, 1, NULL, NULL, NULL, NULL, '{"id":"664408cf42cb8db0ae0ce8f","question":"Go ahead?","details":null,"schema":{"type":"boolean"}}');
INSERT INTO swarmboard_log VALUES (2, 1, 0, 'put', 'plan', NULL, 'author', 1799078265766000, NULL, NULL, NULL, NULL, NULL, '"of another board"');
