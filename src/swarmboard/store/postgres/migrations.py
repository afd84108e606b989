"""The format of a PostgreSQL board.

Script n takes version n - 1 to n, and a released one never changes. The routines are replaced
after any migration, so a change to them needs a version too.
"""

from swarmboard.model.batch import NEVER
from swarmboard.store.postgres.routines import LOCK_CLASS, routines
from swarmboard.store.tables import INDEXES_1

# Values are text, as JSONB would reorder keys, rewrite numbers and refuse \u0000.
_VERSION_1 = rf"""
IF to_regnamespace('swarmboard') IS NULL THEN CREATE SCHEMA swarmboard; END IF;
CREATE TABLE swarmboard.format (version integer NOT NULL);
INSERT INTO swarmboard.format VALUES (0);

CREATE TABLE swarmboard.boards (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    revision bigint NOT NULL DEFAULT 0,
    floor bigint NOT NULL DEFAULT 0,
    time bigint NOT NULL DEFAULT 0,
    alarm bigint NOT NULL DEFAULT {NEVER},
    changes bigint NOT NULL DEFAULT 0,
    work bigint NOT NULL DEFAULT 0,
    releases bigint NOT NULL DEFAULT 0,
    setup bigint NOT NULL DEFAULT 0,
    holds bigint NOT NULL DEFAULT 0,
    positions bigint NOT NULL DEFAULT 0,
    reopened bigint NOT NULL DEFAULT 0,
    manual_clock integer NOT NULL DEFAULT 0
) WITH (fillfactor = 20);
CREATE TABLE swarmboard.receipts (
    board integer NOT NULL,
    writer bigint NOT NULL,
    serial bigint NOT NULL,
    state text NOT NULL,
    base bigint NOT NULL,
    time bigint NOT NULL,
    takes bigint[],
    PRIMARY KEY (board, writer)
) WITH (fillfactor = 50);
CREATE TABLE swarmboard.records (
    board integer NOT NULL,
    version bigint NOT NULL,
    expires bigint,
    time bigint NOT NULL,
    space text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    agent text COLLATE "C" NOT NULL,
    value text,
    PRIMARY KEY (board, space, key)
) WITH (fillfactor = 85);
CREATE TABLE swarmboard.task_rows (
    board integer NOT NULL,
    priority integer NOT NULL,
    attempts integer NOT NULL,
    gate integer NOT NULL,
    position bigint NOT NULL,
    version bigint NOT NULL,
    claim bigint,
    expires bigint,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    posted bigint,
    posted_seq integer,
    id text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    agent text COLLATE "C",
    root text COLLATE "C",
    detail text NOT NULL,
    context text NOT NULL,
    result text,
    -- Room for the entries that a claim and a completion add.
    PRIMARY KEY (board, id) WITH (fillfactor = 50)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0,
    vacuum_index_cleanup = on);
CREATE TABLE swarmboard.log (
    board integer NOT NULL,
    seq integer NOT NULL,
    revision bigint NOT NULL,
    time bigint NOT NULL,
    type text COLLATE "C" NOT NULL,
    key text COLLATE "C",
    task text COLLATE "C",
    agent text COLLATE "C" NOT NULL,
    reason text,
    reads text,
    follows integer,
    in_run integer,
    recent integer,
    value text,
    PRIMARY KEY (board, revision, seq)
);
-- The default compression takes several times as long as the rest of a large write.
IF (SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression') THEN
    ALTER TABLE swarmboard.records ALTER value SET COMPRESSION lz4;
    ALTER TABLE swarmboard.log ALTER value SET COMPRESSION lz4;
    ALTER TABLE swarmboard.task_rows
        ALTER context SET COMPRESSION lz4, ALTER result SET COMPRESSION lz4;
END IF;
{INDEXES_1.format(index="")}
CREATE INDEX log_by_key ON swarmboard.log (board, key, revision) WHERE key IS NOT NULL;
CREATE VIEW swarmboard.keyed_log AS SELECT * FROM swarmboard.log;

CREATE FUNCTION swarmboard.as_jsonb(text) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $sql$
    SELECT regexp_replace($1, '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g')::jsonb
$sql$;

CREATE VIEW swarmboard.heads AS SELECT * FROM swarmboard.boards;

CREATE VIEW swarmboard.entries AS
SELECT b.name AS board, key, swarmboard.as_jsonb(value) AS value, version, agent,
    to_timestamp(r.time / 1e6) AS time, to_timestamp(expires / 1e6) AS expires
FROM swarmboard.records r JOIN swarmboard.boards b ON b.id = r.board
WHERE space = 'entry' AND value IS NOT NULL;

CREATE VIEW swarmboard.tasks AS
SELECT b.name AS board, t.id, kind, status, agent, priority, attempts,
    swarmboard.as_jsonb(context) AS context, swarmboard.as_jsonb(result) AS result,
    swarmboard.as_jsonb(detail) ->> 'error' AS error,
    swarmboard.as_jsonb(detail) ->> 'parent' AS parent, coalesce(root, t.id) AS root,
    to_timestamp(created / 1e6) AS created, to_timestamp(updated / 1e6) AS updated
FROM swarmboard.task_rows t JOIN swarmboard.boards b ON b.id = t.board;

CREATE VIEW swarmboard.events AS
SELECT b.name AS board, l.revision, seq, type, key, task, agent,
    to_timestamp(l.time / 1e6) AS time, swarmboard.as_jsonb(value) AS value, reason
FROM swarmboard.log l JOIN swarmboard.boards b ON b.id = l.board
WHERE l.revision >= b.floor;
"""

MIGRATIONS = [_VERSION_1]

# Unlike `to_regclass`, a query of the catalogue sees what was created while it waited for a lock.
HAS_TABLES = """
SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE nspname = 'swarmboard' AND relname = 'format'
"""


def migration_script() -> str:
    """One message, so that no lock is held across a round trip. Simultaneous runs take turns."""
    steps = "".join(
        f"IF stored < {number} THEN {script} END IF;" for number, script in enumerate(MIGRATIONS, 1)
    )
    return f"""
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SET LOCAL standard_conforming_strings = on;
        SET LOCAL check_function_bodies = off;
        SELECT pg_advisory_xact_lock({LOCK_CLASS}, 0);
        DO $migration$ DECLARE stored integer := 0; BEGIN
            IF EXISTS ({HAS_TABLES}) THEN SELECT version INTO stored FROM swarmboard.format; END IF;
            IF stored >= {len(MIGRATIONS)} THEN RETURN; END IF;
            {steps}
            {routines()}
            UPDATE swarmboard.format SET version = {len(MIGRATIONS)};
        END $migration$
    """
