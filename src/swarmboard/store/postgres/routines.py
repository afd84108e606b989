"""The PL/pgSQL that applies a batch in one call, so that no lock is held across a round trip.

The board's lock is released early: the batch commits without waiting for the disk, and a second
transaction then waits for it. Many processes thus share one flush. In between, others can see
a commit that a crash would erase, so every reader calls `flush` before it reports a new revision.
"""

from swarmboard.model.batch import ANY_STAMP, NEVER, Topic
from swarmboard.store.postgres.statements import REPLAY, STATEMENTS, TAKE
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

#: The parts of a batch that each procedure takes. PL/pgSQL prepares every argument and expression
#: anew in each transaction, so the usual batches have procedures with nothing else in them.
PROCEDURES = {
    "apply_puts": ("guards", "records", "events"),
    "apply_updates": ("replaced", "events"),
    "apply_posts": ("runs", "members"),
    "apply_claims": ("takes",),
    "apply_steps": ("updated", "events", "takes"),
    "apply": (*STATEMENTS, "members", "takes"),
}

_RECEIPT_LIFE = 7 * 86_400 * 10**6
_PLANNER_FOR_NOW = ", ".join(f"set_config('{k}', '{v}', true)" for k, v in PLANNER.items())

_FLUSH = """
-- Makes the caller's transaction wait for the disk, and for synchronous standbys, at its commit.
-- Only a transaction that writes to the WAL does, and it then covers all commits before it.
CREATE OR REPLACE FUNCTION swarmboard.flush() RETURNS pg_lsn LANGUAGE sql AS $routine$
    SELECT pg_logical_emit_message(true, 'swarmboard', CASE
        WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) ELSE '' END)
$routine$;
"""

_LOCK_AND_LOOK = f"""
-- Behind a pooler the session has no settings of ours. At a stricter level of isolation, the
-- snapshot would date from before the wait for the lock.
IF current_setting('transaction_isolation') || current_setting('enable_sort')
    <> 'read committedoff'
THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM {_PLANNER_FOR_NOW};
END IF;
-- Here and for `pg_notify`, an assignment that nothing reads costs less than PERFORM.
v_rows := set_config('synchronous_commit', 'off', true)
    || pg_advisory_xact_lock({LOCK_CLASS}, p_board)::text;
-- From here on, each statement sees all that the lock's last holder wrote.
SELECT revision, revision + p_revisions, {BOARD_TIME}, alarm, positions, reopened, 'stale',
    floor > p_oldest OR (p_setup <> setup AND p_setup <> {ANY_STAMP})
        OR (p_holds <> holds AND p_holds <> {ANY_STAMP})
INTO v_base, v_revision, v_now, v_alarm, v_positions, v_reopened, v_state, v_is_stale
FROM swarmboard.boards WHERE id = p_board;
"""

_UNUSUAL = f"""
IF p_resent OR v_base IS NULL OR v_base < p_known OR v_is_stale OR v_alarm <= v_now THEN
    IF v_base IS NULL THEN RETURN; END IF;
    EXIT writing WHEN v_base < p_known;
    -- The same batch has been here before, or a later one has, which makes this one void.
    IF p_resent AND p_serial <= (
        SELECT serial FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer
    ) THEN
        {REPLAY}
        EXIT writing;
    END IF;
    -- A copy of a batch that was sent again may still be on its way, and must find a receipt.
    v_saves := p_resent;
    IF v_alarm <= least(v_now, p_horizon) THEN
        v_saves := true;
        v_alarm := coalesce(({FIRST_EXPIRY.replace("$1", "p_board")}), {NEVER});
        IF v_alarm <= least(v_now, p_horizon) THEN
            v_state := 'overdue';
            EXIT writing;
        END IF;
    END IF;
    EXIT writing WHEN v_is_stale;
END IF;
"""

_HEAD = """array_to_json(
    ARRAY[revision, floor, v_now, v_now, alarm, changes, work, releases, setup, holds]
)"""

_SAVE = f"""
IF v_topics > 0 OR v_saves THEN
    UPDATE swarmboard.boards SET time = v_now, alarm = least(v_alarm, v_soonest),
        revision = CASE WHEN v_topics > 0 THEN v_revision ELSE revision END,
        positions = positions + CASE WHEN v_topics > 0 THEN p_positions ELSE 0 END,
        changes = changes + (v_topics & {Topic.CHANGE.value}),
        reopened = CASE WHEN p_reopens THEN changes + 1 ELSE reopened END,
        work = work + (v_topics & {Topic.WORK.value}) / {Topic.WORK.value},
        releases = releases + v_topics / {Topic.RELEASE.value},
        setup = CASE WHEN p_new_setup > 0 THEN p_new_setup ELSE setup END,
        holds = CASE WHEN p_new_holds > 0 THEN p_new_holds ELSE holds END
    WHERE id = p_board RETURNING {_HEAD} INTO v_head;
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = v_state, base = v_base, time = v_now, takes = v_takes
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, v_state, v_base, v_now, v_takes);
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - {_RECEIPT_LIFE};
    END IF;
ELSE
    SELECT {_HEAD} INTO v_head FROM swarmboard.boards WHERE id = p_board;
END IF;
"""


def _notify(topic: Topic) -> str:
    return f"v_rows := pg_notify('swarmboard_' || p_board || '_{topic.value}', v_head)::text;"


_ANSWER = f"""
reply := format('["%s",%s,%s,%s,[%s]]', v_state, v_head, v_base, coalesce(v_time, v_now), v_taken);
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
"""


def _procedure(name: str, parts: tuple[str, ...]) -> str:
    def run(part: str, statement: str) -> str:
        if part not in parts:
            return ""
        return f"IF p_{part} IS NOT NULL THEN {statement} END IF;" if name == "apply" else statement

    arrays = ", ".join(f"p_{part} text" + "[]" * (part != "members") for part in parts)
    return f"""
CREATE OR REPLACE PROCEDURE swarmboard.{name}(
    p_board integer, p_writer bigint, p_serial bigint, p_resent boolean, p_known bigint,
    p_oldest bigint, p_horizon bigint, p_revisions integer, p_positions integer, p_topics integer,
    p_reopens boolean, p_soonest bigint, p_one_agent boolean, p_setup bigint, p_holds bigint,
    p_new_setup bigint, p_new_holds bigint,
    {arrays}, INOUT reply text
) LANGUAGE plpgsql AS $routine$
DECLARE
    v_base bigint; v_revision bigint; v_now bigint; v_time bigint; v_alarm bigint; v_soonest bigint;
    v_positions bigint; v_expires bigint; v_reopened bigint; v_count integer; v_topics integer := 0;
    v_state text; v_head text; v_rows text; v_taken text; v_take text[]; v_takes bigint[];
    v_is_stale boolean; v_saves boolean; v_members text[]; v_flushed pg_lsn;
BEGIN
    {_LOCK_AND_LOOK}
    <<writing>>
    BEGIN
        {_UNUSUAL}
        {"".join(run(part, statement) for part, statement in STATEMENTS.items())}
        v_state := 'done';
        v_soonest := v_now + p_soonest;
        {run("takes", TAKE)}
        v_topics := p_topics
            | CASE WHEN v_revision > v_base THEN {Topic.CHANGE.value} ELSE 0 END
            | CASE WHEN v_soonest < v_alarm THEN {Topic.WORK.value} ELSE 0 END;
    END writing;
    {_SAVE}
    {_ANSWER}
END $routine$;
"""


ROUTINES = _FLUSH + "".join(_procedure(name, parts) for name, parts in PROCEDURES.items())
