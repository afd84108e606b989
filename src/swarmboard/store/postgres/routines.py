"""The PL/pgSQL that applies a batch in one call, so that no lock is held across a round trip.

The board's lock is released early: the batch commits without waiting for the disk, and a second
transaction then waits for it. Many processes thus share one flush. In between, others can see
a commit that a crash would erase, so every reader calls `flush` before it reports a new revision.
"""

from swarmboard.model.batch import ANY_STAMP, NEVER, Topic
from swarmboard.store.postgres.forms import Arrays, Form, Scalars
from swarmboard.store.postgres.statements import REPLAY, TAKE, statements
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

#: All that a batch can have.
PARTS = (
    "guards", "ranges", "replaced", "updated", "records", "created", "rewritten", "erased",
    "posted", "runs", "members", "events", "takes",
)  # fmt: skip
#: PL/pgSQL prepares every argument and expression anew in each transaction, so the usual batches
#: have procedures with nothing else in them. These three can deal with anything that comes up.
GENERAL = {
    "apply_claims": Arrays("takes"),
    "apply_steps": Arrays("updated", "events", "takes"),
    "apply": Arrays(*PARTS),
}
_SHAPES = {
    "put": ("puts",),
    "create": ("guards", "records", "events"),
    "replace": ("replaced", "events"),
    "post": ("runs", "members"),
    "finish": ("updated", "events"),
}
#: These are for a batch that only counts on in the board's row, and that is sent for the first
#: time. If that row is not as the batch expects, they write nothing and reply NULL.
SHORTCUTS = {
    f"{name}_{count}": form(*parts)
    for name, parts in _SHAPES.items()
    for count, form in (("one", Scalars), ("many", Arrays))
}

_RECEIPT_LIFE = 7 * 86_400 * 10**6
_PLANNER_FOR_NOW = ", ".join(f"set_config('{k}', '{v}', true)" for k, v in PLANNER.items())

#: The arguments that every procedure starts with.
NUMBERS = """p_board integer, p_writer bigint, p_serial bigint, p_known bigint, p_setup bigint,
    p_holds bigint, p_revisions integer, p_positions integer, p_one_agent boolean"""
#: The general procedures take these next.
MORE_NUMBERS = """p_resent boolean, p_oldest bigint, p_horizon bigint, p_topics integer,
    p_reopens boolean, p_soonest bigint, p_new_setup bigint, p_new_holds bigint"""
_VARIABLES = """v_base bigint; v_now bigint; v_positions bigint; v_head text; v_count integer;
    v_rows text; v_flushed pg_lsn;"""

_FLUSH = """
-- Makes the caller's transaction wait for the disk, and for synchronous standbys, at its commit.
-- Only a transaction that writes to the WAL does, and it then covers all commits before it.
CREATE OR REPLACE FUNCTION swarmboard.flush() RETURNS pg_lsn LANGUAGE sql AS $routine$
    SELECT pg_logical_emit_message(true, 'swarmboard', CASE
        WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) ELSE '' END)
$routine$;
"""

_LOCK = f"""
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
"""

_STAMPS_DIFFER = f"""(p_setup <> setup AND p_setup <> {ANY_STAMP})
    OR (p_holds <> holds AND p_holds <> {ANY_STAMP})"""

_LOOK = f"""
SELECT revision, revision + p_revisions, {BOARD_TIME}, alarm, positions, reopened, 'stale',
    floor > p_oldest OR {_STAMPS_DIFFER}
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


def _head(now: str) -> str:
    counters = f"revision, floor, {now}, {now}, alarm, changes, work, releases, setup, holds"
    return f"array_to_json(ARRAY[{counters}])"


def _receipt(state: str, takes: str) -> str:
    return f"""
    UPDATE swarmboard.receipts
    SET serial = p_serial, state = {state}, base = v_base, time = v_now, takes = {takes}
    WHERE board = p_board AND writer = p_writer AND serial < p_serial;
    IF NOT FOUND THEN
        -- This fails, and so undoes the batch, if it is a first copy that has been overtaken.
        INSERT INTO swarmboard.receipts
        VALUES (p_board, p_writer, p_serial, {state}, v_base, v_now, {takes});
        DELETE FROM swarmboard.receipts
        WHERE p_writer % 64 = 0 AND board = p_board AND time < v_now - {_RECEIPT_LIFE};
    END IF;"""


def _notify(topic: Topic) -> str:
    return f"pg_notify('swarmboard_' || p_board || '_{topic.value}', v_head)::text"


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
    WHERE id = p_board RETURNING {_head("v_now")} INTO v_head;
    {_receipt("v_state", "v_takes")}
ELSE
    SELECT {_head("v_now")} INTO v_head FROM swarmboard.boards WHERE id = p_board;
END IF;
"""

_ANSWER = f"""
reply := format('["%s",%s,%s,%s,[%s]]', v_state, v_head, v_base, coalesce(v_time, v_now), v_taken);
IF v_topics > 0 THEN
    v_rows := {_notify(Topic.CHANGE)};
    IF v_topics > {Topic.CHANGE.value} THEN
        IF v_topics & {Topic.WORK.value} > 0 THEN v_rows := {_notify(Topic.WORK)}; END IF;
        IF v_topics >= {Topic.RELEASE.value} THEN v_rows := {_notify(Topic.RELEASE)}; END IF;
    END IF;
END IF;
-- This frees the lock before the reply is sent, which a frozen client may never read.
COMMIT;
IF v_topics > 0 OR p_resent OR (v_state = 'done' AND v_revision > p_known) THEN
    v_flushed := swarmboard.flush();
END IF;
"""


def _general(name: str, form: Form) -> str:
    steps = {**statements(form), "takes": TAKE}
    if form.parts == PARTS:
        steps = {part: f"IF p_{part} IS NOT NULL THEN {sql} END IF;" for part, sql in steps.items()}
    takes = steps.pop("takes")
    return f"""
CREATE OR REPLACE PROCEDURE swarmboard.{name}(
    {NUMBERS}, {MORE_NUMBERS},
    {", ".join(form.arguments)}, INOUT reply text
) LANGUAGE plpgsql AS $routine$
DECLARE
    {_VARIABLES}
    v_revision bigint; v_time bigint; v_alarm bigint; v_soonest bigint; v_expires bigint;
    v_reopened bigint; v_topics integer := 0; v_state text; v_taken text; v_take text[];
    v_takes bigint[]; v_is_stale boolean; v_saves boolean;
BEGIN
    {_LOCK}
    {_LOOK}
    <<writing>>
    BEGIN
        {_UNUSUAL}
        {"".join(steps.values())}
        v_state := 'done';
        v_soonest := v_now + p_soonest;
        {takes}
        v_topics := p_topics
            | CASE WHEN v_revision > v_base THEN {Topic.CHANGE.value} ELSE 0 END
            | CASE WHEN v_soonest < v_alarm THEN {Topic.WORK.value} ELSE 0 END;
    END writing;
    {_SAVE}
    {_ANSWER}
END $routine$;
"""


def _shortcut(name: str, form: Form) -> str:
    """It counts on first, which saves a look at the board, and rolls back if it was wrong to."""
    posts = form.has("runs")
    topics = (Topic.CHANGE, Topic.WORK) if posts else (Topic.CHANGE,)
    return f"""
CREATE OR REPLACE PROCEDURE swarmboard.{name}(
    {NUMBERS}, {", ".join(form.arguments)}, INOUT reply text
) LANGUAGE plpgsql AS $routine$
DECLARE
    {_VARIABLES} v_has_rung boolean;
BEGIN
    {_LOCK}
    <<writing>>
    BEGIN
        UPDATE swarmboard.boards
        SET revision = revision + p_revisions, time = {BOARD_TIME}, changes = changes + 1
            {", positions = positions + p_positions, work = work + 1" if posts else ""}
        WHERE id = p_board AND revision >= p_known AND NOT ({_STAMPS_DIFFER})
        RETURNING revision - p_revisions, time, alarm <= time, {_head("time")},
            positions - p_positions
        INTO v_base, v_now, v_has_rung, v_head, v_positions;
        IF v_has_rung IS NOT FALSE THEN ROLLBACK; RETURN; END IF;
        {"".join(statements(form).values())}
        {_receipt("'done'", "NULL")}
        reply := format('["done",%s,%s,%s,[]]', v_head, v_base, v_now)
            || {" || ".join(map(_notify, topics))};
        COMMIT;
        v_flushed := swarmboard.flush();
        RETURN;
    END writing;
    ROLLBACK;
    SELECT format('["stale",%s,0,0,[]]', {_head("v_now")}) INTO reply
    FROM swarmboard.boards WHERE id = p_board;
END $routine$;
"""


def routines() -> str:
    general = (_general(name, form) for name, form in GENERAL.items())
    shortcuts = (_shortcut(name, form) for name, form in SHORTCUTS.items())
    return "".join([_FLUSH, *general, *shortcuts])
