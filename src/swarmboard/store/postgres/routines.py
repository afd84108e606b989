"""The PL/pgSQL that applies a batch in one call, so that no lock is held across a round trip.

The board's lock is released early: the batch commits without waiting for the disk, and a second
transaction then waits for it. Many processes thus share one flush. In between, others can see
a commit that a crash would erase, so every reader calls `flush` before it reports a new revision.
"""

from swarmboard.model.batch import NEVER, Topic
from swarmboard.model.rows import NEXT, TASK_COLUMNS, Space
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
    "max_parallel_workers_per_gather": "0",  # starting one takes 10 ms
    "plan_cache_mode": "force_generic_plan",
}

_RECEIPT_LIFE = 7 * 86_400 * 10**6
_POSTED = """id, kind, status, version::bigint, claim::bigint, expires::bigint, agent,
    attempts::int, gate::int, context, result, detail, priority::int, position::bigint, root"""
_UPDATED = _POSTED.partition(", priority")[0]
_RUN = """revision::int, kind, priority::int, position::int, expires::bigint, gate::int, root,
    detail, agent, value, reason, first::int, last::int"""
_EVENT = "revision::int, seq::int, type, key, task, agent, value, reason, reads"


def _rows(array: str, columns: str) -> str:
    """A table from a text array of rows. Subscripts cost half of what `unnest` does."""
    names = [column.strip().partition("::") for column in columns.split(",")]
    selected = (
        f"{array}[place][{number}]{cast}{kind} AS {name}"
        for number, (name, cast, kind) in enumerate(names, 1)
    )
    places = f"SELECT generate_series(1, array_length({array}, 1)) AS place"
    return f"(SELECT {', '.join(selected)} FROM ({places}) AS places OFFSET 0) AS n"


def _revision(column: str) -> str:
    return f"CASE WHEN {column} > {NEXT} THEN {column} + v_to_revision ELSE {column} END"


def _expiry(kept: str) -> str:
    return f"""CASE WHEN n.expires > {NEXT} THEN n.expires + v_to_time
        WHEN n.expires > 0 THEN {kept} END"""


def _notify(topic: Topic) -> str:
    return f"v_rows := pg_notify('swarmboard_' || p_board || '_{topic.value}', v_head)::text;"


# Contexts and details are JSON already, so they go into the reply as they are.
_AS_JSON = """coalesce(string_agg(concat(
    '[', to_json(id), ',', to_json(kind), ',', priority, ',', position, ',', version, ',',
    attempts, ',', gate, ',', coalesce(to_json(root), 'null'), ',', created, ',', context, ',',
    detail, ']'), ','), '')"""
_RECORD = "FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space"
_UPSERT = """ON CONFLICT (board, space, key) DO UPDATE SET version = excluded.version,
    value = excluded.value, expires = excluded.expires, agent = excluded.agent, time = v_now"""

_CHECK = f"""
IF p_guards IS NOT NULL THEN
    PERFORM FROM {_rows("p_guards", "space, key, low::bigint, high::bigint")}, LATERAL (
        SELECT coalesce(CASE WHEN n.space = '{Space.TASK}'
            THEN (SELECT version FROM swarmboard.task_rows t
                WHERE t.board = p_board AND t.id = n.key)
            ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
                {_RECORD} AND r.key = n.key)
        END, 0) AS state OFFSET 0
    ) AS stored WHERE state < n.low OR state > n.high LIMIT 1;
    EXIT writing WHEN FOUND;
END IF;
IF p_ranges IS NOT NULL THEN
    PERFORM FROM {_rows("p_ranges", "space, low, high, revision::bigint")}
    WHERE CASE WHEN n.revision < v_base THEN EXISTS (
        SELECT {_RECORD} AND r.key >= n.low AND r.key < n.high AND r.version > n.revision
    ) END LIMIT 1;
    EXIT writing WHEN FOUND;
END IF;
"""

_WRITE = f"""
IF p_records IS NOT NULL THEN
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, {_revision("version")}, value,
        {_expiry(f"(SELECT expires {_RECORD} AND r.key = n.key)")}, agent, v_now
    FROM {_rows("p_records", "space, key, version::bigint, value, expires::bigint, agent")}
    {_UPSERT};
END IF;
IF p_erased IS NOT NULL THEN
    DELETE FROM swarmboard.records WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid {_RECORD} AND r.key = n.key) FROM {_rows("p_erased", "space, key")}
    ));
END IF;
IF p_posted IS NOT NULL THEN
    INSERT INTO swarmboard.task_rows (board, {TASK_COLUMNS})
    SELECT p_board, id, kind, status, priority, position - {NEXT} + v_positions,
        version + v_to_revision, claim + v_to_revision, expires + v_to_time, agent, attempts, gate,
        root, context, result, detail, v_now, v_now
    FROM {_rows("p_posted", _POSTED)};
END IF;
IF p_runs IS NOT NULL THEN
    WITH members AS (
        SELECT n.*, place - first AS seq, p_members[place][1] AS id, p_members[place][2] AS context
        FROM (
            SELECT n.*, generate_series(first, last) AS place FROM {_rows("p_runs", _RUN)}
        ) AS n
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, value, reason, time)
        SELECT p_board, v_base + revision, seq, 'task.posted', id, agent,
            concat(value, context, '}}'), reason, v_now
        FROM members
    )
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, expires,
        attempts, gate, root, context, detail, created, updated)
    SELECT p_board, id, kind, 'PENDING', priority, v_positions + position + seq, v_base + revision,
        expires + v_to_time, 0, gate, root, context, detail, v_now, v_now
    FROM members;
END IF;
IF p_updated IS NOT NULL THEN
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = {_revision("n.version")},
        claim = {_revision("n.claim")}, expires = {_expiry("t.expires")}, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > {NEXT} THEN v_now ELSE t.updated END
    FROM {_rows("p_updated", _UPDATED)}
    WHERE t.ctid = (SELECT ctid FROM swarmboard.task_rows WHERE board = p_board AND id = n.id);
END IF;
IF p_events IS NOT NULL THEN
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now
    FROM {_rows("p_events", _EVENT)};
END IF;
"""

# A take is: kinds (an array, as text), limit, lease, agent, and its receipt's key, value and life.
_TAKE = f"""
FOREACH v_take SLICE 1 IN ARRAY p_takes LOOP
    WITH picked AS (
        SELECT ready.* FROM unnest(v_take[1]::text[]) AS wanted, LATERAL (
            SELECT ctid, priority, position, gate FROM swarmboard.task_rows
            WHERE board = p_board AND kind = wanted AND status = 'PENDING' AND expires IS NULL
            ORDER BY priority DESC, position LIMIT v_take[2]::int
        ) AS ready
        ORDER BY priority DESC, position LIMIT v_take[2]::int
    )
    SELECT array_agg(ctid) FILTER (WHERE gate = 0), array_agg(ctid) FILTER (WHERE gate <> 0)
    INTO v_open, v_gated FROM picked;
    v_rows := '';
    v_takes := v_takes || CASE WHEN v_open IS NULL THEN 0 ELSE v_revision + 1 END;
    IF v_open IS NOT NULL THEN
        v_revision := v_revision + 1;
        v_expires := v_now + v_take[3]::bigint;
        WITH claimed AS (
            UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision,
                claim = v_revision, expires = v_expires, agent = v_take[4],
                attempts = attempts + 1, updated = v_now
            WHERE ctid = ANY(v_open)
            RETURNING id, kind, priority, position, version, attempts, gate, root, created,
                context, detail
        ), logged AS (
            INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
            SELECT p_board, v_revision, row_number() OVER () - 1, 'task.claimed', id, v_take[4],
                v_now
            FROM claimed
        )
        SELECT {_AS_JSON} INTO v_rows FROM claimed;
        v_alarm := least(v_alarm, v_expires);
        IF v_take[5] IS NOT NULL THEN
            v_expires := v_now + v_take[7]::bigint;
            v_alarm := least(v_alarm, v_expires);
            INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
            VALUES (p_board, '{Space.RECEIPT}', v_take[5], v_revision, v_take[6], v_expires,
                v_take[4], v_now)
            {_UPSERT};
        END IF;
    END IF;
    IF v_gated IS NOT NULL THEN
        SELECT concat_ws(',', nullif(v_rows, ''), {_AS_JSON}) INTO v_rows
        FROM swarmboard.task_rows WHERE ctid = ANY(v_gated);
    END IF;
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
"""

# The same batch has been here before, or a later one has, which makes this one void.
_REPLAY = f"""
SELECT state, base, time, takes INTO v_state, v_base, v_time, v_takes
FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer;
FOR i IN 1 .. cardinality(v_takes) LOOP
    SELECT {_AS_JSON} INTO v_rows FROM swarmboard.task_rows
    WHERE board = p_board AND status || '' = 'RUNNING' AND claim = v_takes[i] AND id = ANY(ARRAY(
        SELECT task FROM swarmboard.log WHERE board = p_board AND revision = v_takes[i]
    ));
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
"""

_PLANNER_FOR_NOW = ", ".join(f"set_config('{k}', '{v}', true)" for k, v in PLANNER.items())

# PL/pgSQL prepares each expression anew in every transaction, so the usual path has few of them.
ROUTINES = f"""
-- Makes the caller's transaction wait for the disk, and for synchronous standbys, at its commit.
-- Only a transaction that writes to the WAL does, and it then covers all commits before it.
CREATE OR REPLACE FUNCTION swarmboard.flush() RETURNS pg_lsn LANGUAGE sql AS $routine$
    SELECT pg_logical_emit_message(true, 'swarmboard', CASE
        WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) ELSE '' END)
$routine$;

CREATE OR REPLACE PROCEDURE swarmboard.apply(
    p_board integer, p_writer bigint, p_serial bigint, p_resent boolean, p_known bigint,
    p_oldest bigint, p_horizon bigint, p_revisions integer, p_positions integer, p_soonest bigint,
    p_topics integer, p_guards text[], p_ranges text[], p_records text[], p_erased text[],
    p_posted text[], p_updated text[], p_runs text[], p_members text[], p_events text[],
    p_takes text[], INOUT reply text
) LANGUAGE plpgsql AS $routine$
DECLARE
    v_base bigint; v_revision bigint; v_floor bigint; v_now bigint; v_time bigint;
    v_alarm bigint; v_old_alarm bigint; v_changes bigint; v_work bigint; v_releases bigint;
    v_positions bigint; v_serial bigint; v_to_revision bigint; v_to_time bigint; v_expires bigint;
    v_state text; v_head text; v_rows text; v_taken text; v_take text[]; v_takes bigint[];
    v_open tid[]; v_gated tid[]; v_rang boolean; v_topics integer; v_flushed pg_lsn;
BEGIN
    -- Behind a pooler the session has no settings of ours. At a stricter level of isolation, the
    -- snapshot would date from before the wait for the lock.
    IF current_setting('transaction_isolation') || current_setting('enable_sort')
        <> 'read committedoff'
    THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        PERFORM {_PLANNER_FOR_NOW};
    END IF;
    v_rows := set_config('synchronous_commit', 'off', true)
        || pg_advisory_xact_lock({LOCK_CLASS}, p_board)::text;
    -- From here on, each statement sees all that the lock's last holder wrote.
    SELECT revision, revision, floor, now, now, alarm, alarm, changes, work, releases, positions,
        revision - {NEXT}, now - {NEXT}, alarm <= least(now, p_horizon), 'stale', 0, '{{}}',
        (SELECT serial FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer)
    INTO v_base, v_revision, v_floor, v_now, v_time, v_alarm, v_old_alarm, v_changes, v_work,
        v_releases, v_positions, v_to_revision, v_to_time, v_rang, v_state, v_topics, v_takes,
        v_serial
    FROM (SELECT *, {BOARD_TIME} AS now FROM swarmboard.boards WHERE id = p_board) AS board;
    IF NOT FOUND THEN RETURN; END IF;

    <<writing>>
    BEGIN
        IF v_rang OR v_serial >= p_serial OR v_base < p_known OR v_floor > p_oldest THEN
            EXIT writing WHEN v_base < p_known;
            IF v_serial >= p_serial THEN
                {_REPLAY}
                EXIT writing;
            END IF;
            IF v_rang THEN
                v_alarm := coalesce(({FIRST_EXPIRY.replace("$1", "p_board")}), {NEVER});
                v_old_alarm := v_alarm;
                IF v_alarm <= least(v_now, p_horizon) THEN
                    v_state := 'overdue';
                    EXIT writing;
                END IF;
            END IF;
            EXIT writing WHEN v_floor > p_oldest;
        END IF;
        {_CHECK}
        {_WRITE}
        v_state := 'done';
        v_revision := v_base + p_revisions;
        v_positions := v_positions + p_positions;
        v_alarm := least(v_alarm, v_now + p_soonest);
        IF p_takes IS NOT NULL THEN {_TAKE} END IF;
        v_topics := p_topics
            | CASE WHEN v_revision > v_base THEN {Topic.CHANGE.value} ELSE 0 END
            | CASE WHEN v_alarm < v_old_alarm THEN {Topic.WORK.value} ELSE 0 END;
    END writing;

    -- A copy of a batch that was sent again may still be on its way, and must find a receipt.
    IF v_topics > 0 OR ((v_rang OR p_resent) AND coalesce(v_serial, 0) < p_serial) THEN
        UPDATE swarmboard.boards SET revision = v_revision, time = v_now, alarm = v_alarm,
            positions = v_positions, changes = changes + (v_topics & {Topic.CHANGE.value}),
            work = work + (v_topics & {Topic.WORK.value}) / {Topic.WORK.value},
            releases = releases + v_topics / {Topic.RELEASE.value}
        WHERE id = p_board RETURNING changes, work, releases INTO v_changes, v_work, v_releases;
        IF v_serial IS NOT NULL THEN
            UPDATE swarmboard.receipts
            SET serial = p_serial, state = v_state, base = v_base, time = v_now, takes = v_takes
            WHERE board = p_board AND writer = p_writer;
        ELSE
            INSERT INTO swarmboard.receipts
            VALUES (p_board, p_writer, p_serial, v_state, v_base, v_now, v_takes);
            DELETE FROM swarmboard.receipts
            WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - {_RECEIPT_LIFE};
        END IF;
    END IF;

    v_head := array_to_json(
        ARRAY[v_revision, v_floor, v_now, v_now, v_alarm, v_changes, v_work, v_releases]);
    reply := concat('["', v_state, '",', v_head, ',', v_base, ',', v_time, ',[', v_taken, ']]');
    IF v_topics > 0 THEN
        {_notify(Topic.CHANGE)}
        IF v_topics > {Topic.CHANGE.value} THEN
            IF v_topics & {Topic.WORK.value} > 0 THEN {_notify(Topic.WORK)} END IF;
            IF v_topics >= {Topic.RELEASE.value} THEN {_notify(Topic.RELEASE)} END IF;
        END IF;
    END IF;
    -- This frees the lock before the reply is sent, which a frozen client may never read.
    COMMIT;
    IF v_topics > 0 OR p_resent OR (v_state = 'done' AND v_revision > p_known) THEN
        v_flushed := swarmboard.flush();
    END IF;
END $routine$;
"""
