"""The format of a SQLite board. Script n takes version n - 1 to n; a released one never changes."""

import apsw

from swarmboard.model.batch import NEVER
from swarmboard.store.sqlite.dialect import translate
from swarmboard.store.tables import FILED, INDEXES_1

# A board's row may lag its log, which saves most lone commits a page. Each commit since the row was
# saved has only counted as a change, and with `posting` also added a task. `heads` is up to date.
_UNSAVED = "ifnull(l.revision - b.revision, 0)"

# The tables keep their rowids: without them, a search would load each large value on its way.
_VERSION_1 = f"""
CREATE TABLE swarmboard.format (version INTEGER NOT NULL);
INSERT INTO swarmboard.format VALUES (0);

CREATE TABLE swarmboard.boards (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0,
    floor INTEGER NOT NULL DEFAULT 0,
    time INTEGER NOT NULL DEFAULT 0,
    alarm INTEGER NOT NULL DEFAULT {NEVER},
    changes INTEGER NOT NULL DEFAULT 0,
    work INTEGER NOT NULL DEFAULT 0,
    releases INTEGER NOT NULL DEFAULT 0,
    setup INTEGER NOT NULL DEFAULT 0,
    holds INTEGER NOT NULL DEFAULT 0,
    positions INTEGER NOT NULL DEFAULT 0,
    posting INTEGER NOT NULL DEFAULT 0,
    manual_clock INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE swarmboard.records (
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
CREATE TABLE swarmboard.task_rows (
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
CREATE TABLE swarmboard.log (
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
{INDEXES_1.format(index="swarmboard_")}
CREATE INDEX swarmboard_log_by_key ON swarmboard.log (board, key, revision)
    WHERE key IS NOT NULL AND {FILED};
CREATE INDEX swarmboard_log_recent ON swarmboard.log (board, key, revision) WHERE recent = 1;
CREATE VIEW swarmboard.keyed_log AS
SELECT * FROM swarmboard.log WHERE {FILED}
UNION ALL SELECT * FROM swarmboard.log WHERE recent = 1;

CREATE VIEW swarmboard.heads AS
SELECT id, name, floor, alarm, releases, setup, holds, posting, manual_clock,
    ifnull(l.revision, b.revision) AS revision,
    iif(l.time > b.time, l.time, b.time) AS time,
    changes + {_UNSAVED} AS changes,
    work + posting * {_UNSAVED} AS work,
    positions + posting * {_UNSAVED} AS positions,
    iif(l.follows, l.agent, NULL) AS follower
FROM swarmboard.boards b LEFT JOIN swarmboard.log l ON l.rowid = (
    SELECT rowid FROM swarmboard.log WHERE board = b.id AND revision >= b.revision
    ORDER BY revision DESC, seq DESC LIMIT 1
);

CREATE VIEW swarmboard.entries AS
SELECT b.name AS board, key, value, version, agent,
    datetime(r.time / 1e6, 'unixepoch', 'subsec') AS time,
    datetime(expires / 1e6, 'unixepoch', 'subsec') AS expires
FROM swarmboard.records r JOIN swarmboard.boards b ON b.id = r.board
WHERE space = 'entry' AND value IS NOT NULL;

CREATE VIEW swarmboard.tasks AS
SELECT b.name AS board, t.id, kind, status, agent, priority, attempts, context, result,
    detail ->> 'error' AS error, detail ->> 'parent' AS parent, coalesce(root, t.id) AS root,
    datetime(created / 1e6, 'unixepoch', 'subsec') AS created,
    datetime(updated / 1e6, 'unixepoch', 'subsec') AS updated
FROM swarmboard.task_rows t JOIN swarmboard.boards b ON b.id = t.board;

CREATE VIEW swarmboard.events AS
SELECT b.name AS board, l.revision, seq, type, key, task, agent,
    datetime(l.time / 1e6, 'unixepoch', 'subsec') AS time, value, reason
FROM swarmboard.log l JOIN swarmboard.boards b ON b.id = l.board
WHERE l.revision >= b.floor;
"""

MIGRATIONS = [_VERSION_1]


def stored_version(connection: apsw.Connection) -> int:
    if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'swarmboard_format'").get:
        return 0
    return int(connection.execute("SELECT version FROM swarmboard_format").get)


def migrate(connection: apsw.Connection) -> None:
    """Bring the format up to date, inside the caller's transaction."""
    version = stored_version(connection)
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.execute(translate(script)).fetchall()
        connection.execute("UPDATE swarmboard_format SET version = ?", (number,))
