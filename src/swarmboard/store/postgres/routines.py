"""The PL/pgSQL that applies a batch in one call, so that no lock is held across a round trip.

The board's lock is released early: the batch commits without waiting for the disk, and a second
transaction then waits for it. Many processes thus share one flush. In between, others can see
a commit that a crash would erase, so every reader calls `flush` before it reports a new revision.
"""

from swarmboard.model.batch import NEVER, Topic
from swarmboard.model.rows import NEXT, TASK_COLUMNS
from swarmboard.store.tables import FIRST_EXPIRY

#: The first half of Swarmboard's advisory locks: "SWRM". The second is the board.
LOCK_CLASS = 0x5357524D
BOARD_TIME = """CASE WHEN manual_clock = 1 THEN time
    ELSE greatest(time, (date_part('epoch', clock_timestamp()) * 1e6)::bigint) END"""
#: The statistics of a queue are always out of date, so the planner is left one way: by index.
PLANNER = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "enable_memoize": "off",
    "enable_sort": "off",
    "jit": "off",
}

_TASK = """id, kind, status, priority::int, position::bigint, version::bigint, claim::bigint,
    expires::bigint, agent, attempts::int, gate::int, root, context, result, detail"""
_EVENT = "revision::int, seq::int, type, key, task, agent, value, reason, reads"


def _rows(array: str, columns: str) -> str:
    """A table from a text array that holds one column after another."""
    names = [column.strip().partition("::") for column in columns.split(",")]
    count = f"cardinality({array}) / {len(names)}"
    selected = (
        f"unnest({array}[{i} * {count} + 1 : {i + 1} * {count}]){cast}{kind} AS {name}"
        for i, (name, cast, kind) in enumerate(names)
    )
    return f"(SELECT {', '.join(selected)}) AS n"


def _revision(column: str) -> str:
    return f"CASE WHEN {column} > {NEXT} THEN {column} - {NEXT} + v_base ELSE {column} END"


def _expiry(kept: str) -> str:
    return f"""CASE WHEN n.expires > {NEXT} THEN n.expires - {NEXT} + v_now
        WHEN n.expires > 0 THEN {kept} END"""


def _notify(topic: Topic, when: str) -> str:
    return f"""IF {when} THEN
        PERFORM pg_notify('swarmboard_' || p_board || '_{topic.value}', v_head); END IF;"""


_AS_JSON = f"coalesce(json_agg(json_build_array({TASK_COLUMNS}))::text, '[]')"
_RECORD = "FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space"
_PARAMETERS = """p_board integer, p_writer bigint, p_serial bigint, p_resent boolean,
    p_known bigint, p_oldest bigint, p_horizon bigint, p_revisions integer, p_positions integer,
    p_soonest bigint, p_topics integer, p_guards text[], p_ranges text[], p_records text[],
    p_erased text[], p_posted text[], p_updated text[], p_events text[], p_takes text[]"""
_ARGUMENTS = ", ".join(parameter.split()[0] for parameter in _PARAMETERS.split(","))

_CHECK = f"""
IF b.floor > p_oldest THEN v_state := 'stale'; END IF;
IF p_guards IS NOT NULL THEN
    PERFORM FROM {_rows("p_guards", "space, key, low::bigint, high::bigint")}
    WHERE NOT int8range(n.low, greatest(n.low, n.high + 1)) @> coalesce(CASE WHEN n.space = 'task'
        THEN (SELECT version FROM swarmboard.task_rows t WHERE t.board = p_board AND t.id = n.key)
        ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
            {_RECORD} AND r.key = n.key)
    END, 0) LIMIT 1;
    IF FOUND THEN v_state := 'stale'; END IF;
END IF;
IF p_ranges IS NOT NULL AND v_state = 'done' THEN
    PERFORM FROM {_rows("p_ranges", "space, low, high, revision::bigint")}
    WHERE CASE WHEN n.revision < v_base THEN EXISTS (
        SELECT {_RECORD} AND r.key >= n.low AND r.key < n.high AND r.version > n.revision
    ) END LIMIT 1;
    IF FOUND THEN v_state := 'stale'; END IF;
END IF;
"""

_WRITE = f"""
IF p_records IS NOT NULL THEN
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, {_revision("version")}, value,
        {_expiry(f"(SELECT expires {_RECORD} AND r.key = n.key)")}, agent, v_now
    FROM {_rows("p_records", "space, key, version::bigint, value, expires::bigint, agent")}
    ON CONFLICT (board, space, key) DO UPDATE SET version = excluded.version,
        value = excluded.value, expires = excluded.expires, agent = excluded.agent, time = v_now;
END IF;
IF p_erased IS NOT NULL THEN
    DELETE FROM swarmboard.records WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid {_RECORD} AND r.key = n.key) FROM {_rows("p_erased", "space, key")}
    ));
END IF;
IF p_posted IS NOT NULL THEN
    INSERT INTO swarmboard.task_rows (board, {TASK_COLUMNS})
    SELECT p_board, id, kind, status, priority, position - {NEXT} + b.positions,
        {_revision("version")}, {_revision("claim")}, {_expiry("NULL")}, agent, attempts, gate,
        root, context, result, detail, v_now, v_now
    FROM {_rows("p_posted", _TASK)};
END IF;
IF p_updated IS NOT NULL THEN
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = {_revision("n.version")},
        claim = {_revision("n.claim")}, expires = {_expiry("t.expires")}, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > {NEXT} THEN v_now ELSE t.updated END
    FROM {_rows("p_updated", _TASK)}, LATERAL (
        SELECT ctid FROM swarmboard.task_rows WHERE board = p_board AND id = n.id OFFSET 0
    ) AS stored
    WHERE t.ctid = stored.ctid;
END IF;
IF p_events IS NOT NULL THEN
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now
    FROM {_rows("p_events", _EVENT)};
END IF;
b.revision := b.revision + p_revisions;
b.positions := b.positions + p_positions;
b.alarm := least(b.alarm, v_now + p_soonest);
"""

# `p_takes` holds the columns: kinds (an array, as text), limit, lease, agent, and a receipt's three.
_TAKE = f"""
v_count := coalesce(cardinality(p_takes), 0) / 7;
FOR i IN 1 .. v_count LOOP
    WITH picked AS (
        SELECT ready.* FROM unnest(p_takes[i]::text[]) AS wanted, LATERAL (
            SELECT ctid, priority, position, gate FROM swarmboard.task_rows
            WHERE board = p_board AND kind = wanted AND status = 'PENDING' AND expires IS NULL
            ORDER BY priority DESC, position LIMIT p_takes[v_count + i]::int
        ) AS ready
        ORDER BY priority DESC, position LIMIT p_takes[v_count + i]::int
    ), claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = b.revision + 1,
            claim = b.revision + 1, expires = v_now + p_takes[2 * v_count + i]::bigint,
            agent = p_takes[3 * v_count + i], attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM picked WHERE gate = 0))
        RETURNING *
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, claim, row_number() OVER () - 1, 'task.claimed', id, agent, v_now
        FROM claimed
    )
    SELECT {_AS_JSON}, min(expires) INTO v_rows, v_lease_end FROM (
        SELECT * FROM claimed UNION ALL
        SELECT * FROM swarmboard.task_rows
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM picked WHERE gate <> 0))
    ) AS taken;
    v_taken := v_taken || v_rows;
    IF v_lease_end IS NOT NULL THEN
        b.revision := b.revision + 1;
        b.alarm := least(b.alarm, v_lease_end, v_now + p_takes[6 * v_count + i]::bigint);
        IF p_takes[4 * v_count + i] IS NOT NULL THEN
            INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
            VALUES (p_board, 'receipt', p_takes[4 * v_count + i], b.revision,
                p_takes[5 * v_count + i], v_now + p_takes[6 * v_count + i]::bigint,
                p_takes[3 * v_count + i], v_now)
            ON CONFLICT (board, space, key) DO UPDATE SET version = excluded.version,
                value = excluded.value, expires = excluded.expires, time = v_now;
        END IF;
    END IF;
    v_takes := v_takes || CASE WHEN v_lease_end IS NULL THEN 0 ELSE b.revision END;
END LOOP;
"""

# The same batch has been here before, or a later one has, which makes this one void.
_REPLAY = f"""
SELECT state, base, time, takes INTO v_state, v_base, v_time, v_takes
FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer;
FOR i IN 1 .. cardinality(v_takes) LOOP
    SELECT {_AS_JSON} INTO v_rows FROM swarmboard.task_rows
    WHERE board = p_board AND status = 'RUNNING' AND claim = v_takes[i] AND id = ANY(ARRAY(
        SELECT task FROM swarmboard.log WHERE board = p_board AND revision = v_takes[i]
    ));
    v_taken := v_taken || v_rows;
END LOOP;
must_flush := true;
"""

ROUTINES = f"""
CREATE OR REPLACE FUNCTION swarmboard.write(
    {_PARAMETERS}, OUT reply text, OUT must_flush boolean
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
{" ".join(f"SET {name} = {value}" for name, value in PLANNER.items())}
AS $routine$
DECLARE
    b record;
    v_state text := 'done';
    v_base bigint; v_now bigint; v_time bigint; v_alarm bigint; v_lease_end bigint;
    v_count integer; v_rows text; v_head text;
    v_taken text[] := '{{}}'; v_takes bigint[] := '{{}}';
    v_rang boolean := false; v_wrote boolean := false; v_work boolean;
BEGIN
    v_rows := pg_advisory_xact_lock({LOCK_CLASS}, p_board);
    -- From here on, each statement sees all that the lock's last holder wrote.
    SELECT revision, floor, alarm, changes, work, releases, positions, {BOARD_TIME} AS now,
        (SELECT serial FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer)
    INTO b FROM swarmboard.boards WHERE id = p_board;
    IF NOT FOUND THEN RETURN; END IF;
    v_base := b.revision; v_now := b.now; v_time := b.now;

    IF b.revision < p_known THEN
        v_state := 'stale';
    ELSIF b.serial >= p_serial THEN
        {_REPLAY}
    ELSE
        IF b.alarm <= least(v_now, p_horizon) THEN
            v_rang := true;
            b.alarm := coalesce(({FIRST_EXPIRY.replace("$1", "p_board")}), {NEVER});
            IF b.alarm <= least(v_now, p_horizon) THEN v_state := 'overdue'; END IF;
        END IF;
        v_alarm := b.alarm;
        IF v_state = 'done' THEN {_CHECK} END IF;
        IF v_state = 'done' THEN
            {_WRITE}
            {_TAKE}
            v_wrote := b.revision > v_base OR num_nonnulls(p_records, p_erased, p_updated) > 0;
        END IF;
        IF v_wrote THEN
            v_work := p_topics & {Topic.WORK.value} > 0 OR b.alarm < v_alarm;
            b.changes := b.changes + 1;
            b.work := b.work + v_work::int;
            b.releases := b.releases + (p_topics & {Topic.RELEASE.value} > 0)::int;
        END IF;
        -- A copy of a batch that was sent again may still be on its way, and must find a receipt.
        IF v_wrote OR v_rang OR p_resent THEN
            WITH head AS (
                UPDATE swarmboard.boards SET revision = b.revision, time = v_now, alarm = b.alarm,
                    changes = b.changes, work = b.work, releases = b.releases,
                    positions = b.positions
                WHERE id = p_board
            )
            INSERT INTO swarmboard.receipts
            VALUES (p_board, p_writer, p_serial, v_state, v_base, v_now, v_takes, now())
            ON CONFLICT (board, writer) DO UPDATE SET serial = p_serial, state = v_state,
                base = v_base, time = v_now, takes = v_takes, written = now();
            IF b.serial IS NULL AND p_writer % 64 = 0 THEN
                DELETE FROM swarmboard.receipts
                WHERE board = p_board AND written < now() - interval '7 days';
            END IF;
        END IF;
        must_flush := v_wrote OR p_resent OR (v_state = 'done' AND b.revision > p_known);
    END IF;

    v_head := concat('[', concat_ws(',',
        b.revision, b.floor, v_now, v_now, b.alarm, b.changes, b.work, b.releases), ']');
    IF v_wrote THEN
        {_notify(Topic.CHANGE, "true")}
        {_notify(Topic.WORK, "v_work")}
        {_notify(Topic.RELEASE, f"p_topics & {Topic.RELEASE.value} > 0")}
    END IF;
    reply := concat('["', v_state, '",', v_head, ',', v_base, ',', v_time,
        ',[', array_to_string(v_taken, ','), ']]');
END $routine$;

-- Makes the caller's transaction wait for the disk, and for synchronous standbys, at its commit.
-- Only a transaction that writes to the WAL does, and it then covers all commits before it.
CREATE OR REPLACE FUNCTION swarmboard.flush() RETURNS pg_lsn LANGUAGE sql AS $routine$
    SELECT pg_logical_emit_message(true, 'swarmboard', CASE
        WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) ELSE '' END)
$routine$;

CREATE OR REPLACE PROCEDURE swarmboard.apply({_PARAMETERS}, INOUT reply text)
LANGUAGE plpgsql AS $routine$
DECLARE written record; ignored text;
BEGIN
    -- At a stricter level, the snapshot would date from before the wait for the lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    ignored := set_config('synchronous_commit', 'off', true);
    written := swarmboard.write({_ARGUMENTS});
    reply := written.reply;
    -- This frees the lock before the reply is sent, which a frozen client may never read.
    COMMIT;
    IF written.must_flush THEN ignored := swarmboard.flush(); END IF;
END $routine$;
"""
