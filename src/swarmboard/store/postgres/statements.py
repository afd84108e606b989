"""The statements that check and write each part of a batch, for `routines` to put together.

A part is named as in `Batch`, and all but `members` are text arrays of rows.
A failed check leaves the block `writing`.
"""

from swarmboard.model.rows import NEXT, TASK_COLUMNS, Space
from swarmboard.store.tables import BLOCK, READY

#: Between the ids and contexts in `members`. Their ids cannot hold it, and JSON escapes it.
SEPARATOR = "\x1e"
_WRITTEN = "space, key, version::bigint, value, expires::bigint, agent"
_POSTED = """id, kind, status, version::bigint, claim::bigint, expires::bigint, agent,
    attempts::int, gate::int, context, result, detail, priority::int, position::bigint, root"""
_UPDATED = _POSTED.partition(", priority")[0] + ", expected::bigint"
_RUN = """revision::int, kind, priority::int, position::int, expires::bigint, gate::int, root,
    detail, agent, value, reason, first::int, last::int"""
_EVENT = "revision::int, seq::int, type, key, task, agent, value, reason, reads"


class _Take:
    """The columns of the take in hand."""

    kinds = "v_take[1]::text[]"
    limit = "v_take[2]::int"
    lease = "v_take[3]::bigint"
    agent = "v_take[4]"
    receipt_key = "v_take[5]"
    receipt_value = "v_take[6]"
    receipt_life = "v_take[7]::bigint"
    #: If it has only one kind: that, and its bookmark (see `bookmarks`).
    kind = "v_take[8]"
    marked_at = "v_take[9]::bigint"
    mark = "v_take[10]::bigint"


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
    return f"CASE WHEN {column} > {NEXT} THEN {column} - {NEXT} + v_base ELSE {column} END"


def _expiry(kept: str) -> str:
    return f"""CASE WHEN n.expires > {NEXT} THEN n.expires - {NEXT} + v_now
        WHEN n.expires > 0 THEN {kept} END"""


def _upsert(array: str, expires: str) -> str:
    return f"""
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, {_revision("version")}, value, {expires}, agent, v_now
    FROM {_rows(array, _WRITTEN)}
    {_REPLACING}"""


def _all_or_none(array: str) -> str:
    """After an update. An empty reply says stale, as NULL says that the board is gone."""
    return f"""GET DIAGNOSTICS v_count = ROW_COUNT;
    IF v_count < array_length({array}, 1) THEN ROLLBACK; reply := ''; RETURN; END IF;"""


def _claim(ready: str) -> str:
    return f"""
    WITH claimed AS (
        UPDATE swarmboard.task_rows SET status = 'RUNNING', version = v_revision + 1,
            claim = v_revision + 1, expires = v_expires, agent = {_Take.agent},
            attempts = attempts + 1, updated = v_now
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM ({ready}) AS ready WHERE gate = 0))
        RETURNING id, {_AS_JSON} AS json
    ), logged AS (
        INSERT INTO swarmboard.log (board, revision, seq, type, task, agent, time)
        SELECT p_board, v_revision + 1, row_number() OVER () - 1, 'task.claimed', id, {_Take.agent},
            v_now
        FROM claimed
    )
    SELECT string_agg(json, ','), {_Take.limit} - count(*) INTO v_rows, v_count FROM claimed;"""


def _ready(condition: str) -> str:
    return f"""SELECT ctid, priority, position, gate FROM swarmboard.task_rows
        WHERE board = p_board AND {READY} AND {condition} ORDER BY priority DESC, position"""


def _first_of_kind() -> str:
    """Starts at the bookmark, unless an old task has become ready since it was set."""
    start = f"CASE WHEN v_reopened <= {_Take.marked_at} THEN {_Take.mark} ELSE 0 END"
    ranges = ("priority > 0", f"priority = 0 AND position >= {start}", "priority < 0")
    parts = (f"({_ready(f'kind = {_Take.kind} AND {each}')})" for each in ranges)
    return f"{' UNION ALL '.join(parts)} LIMIT {_Take.limit}"


def _first_of_kinds(limit: str) -> str:
    return f"""SELECT firsts.* FROM unnest({_Take.kinds}) AS wanted,
        LATERAL ({_ready("kind = wanted")} LIMIT {limit}) AS firsts
        ORDER BY priority DESC, position LIMIT {limit}"""


# Contexts and details are JSON already, so they go into the reply as they are.
_AS_JSON = """format('[%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s]', to_json(id), to_json(kind), priority,
    position, version, attempts, gate, coalesce(to_json(root), 'null'), created, context, detail)"""
_RECORD = "FROM swarmboard.records r WHERE r.board = p_board AND r.space = n.space"
_REPLACING = """ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now"""

#: In the order in which they run. `members` belongs to `runs`, and `takes` come last.
STATEMENTS = {
    "guards": f"""
    PERFORM FROM {_rows("p_guards", "space, key, low::bigint, high::bigint")}, LATERAL (
        SELECT coalesce(CASE WHEN n.space = '{Space.TASK}'
            THEN (SELECT version FROM swarmboard.task_rows t
                WHERE t.board = p_board AND t.id = n.key)
            ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
                {_RECORD} AND r.key = n.key)
        END, 0) AS state OFFSET 0
    ) AS stored WHERE state < n.low OR state > n.high LIMIT 1;
    EXIT writing WHEN FOUND;""",
    "ranges": f"""
    PERFORM FROM {_rows("p_ranges", "space, low, high, revision::bigint")}
    WHERE CASE WHEN n.revision < v_base THEN EXISTS (
        SELECT {_RECORD} AND r.key >= n.low AND r.key < n.high AND r.version > n.revision
    ) END LIMIT 1;
    EXIT writing WHEN FOUND;""",
    "replaced": f"""
    UPDATE swarmboard.records t SET version = {_revision("n.version")}, value = n.value,
        expires = {_expiry("t.expires")}, agent = n.agent, time = v_now
    FROM {_rows("p_replaced", f"{_WRITTEN}, expected::bigint")}
    WHERE t.ctid = (SELECT ctid {_RECORD} AND r.key = n.key)
        AND t.version = n.expected AND t.value IS NOT NULL;
    EXIT writing WHEN NOT FOUND;
    {_all_or_none("p_replaced")}""",
    "updated": f"""
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = {_revision("n.version")},
        claim = {_revision("n.claim")}, expires = {_expiry("t.expires")}, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > {NEXT} THEN v_now ELSE t.updated END
    FROM {_rows("p_updated", _UPDATED)}
    WHERE t.ctid = (SELECT ctid FROM swarmboard.task_rows WHERE board = p_board AND id = n.id)
        AND t.version = n.expected;
    {_all_or_none("p_updated")}""",
    "records": _upsert("p_records", f"expires - {NEXT} + v_now") + ", expires = excluded.expires;",
    "rewritten": _upsert("p_rewritten", "NULL") + ";",
    "erased": f"""
    DELETE FROM swarmboard.records WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid {_RECORD} AND r.key = n.key) FROM {_rows("p_erased", "space, key")}
    ));""",
    "posted": f"""
    INSERT INTO swarmboard.task_rows (board, {TASK_COLUMNS})
    SELECT p_board, id, kind, status, priority, position - {NEXT} + v_positions,
        version - {NEXT} + v_base, claim - {NEXT} + v_base, expires - {NEXT} + v_now, agent,
        attempts, gate, root, context, result, detail, v_now, v_now
    FROM {_rows("p_posted", _POSTED)};""",
    "runs": f"""
    v_members := string_to_array(p_members, chr({ord(SEPARATOR)}));
    WITH members AS (
        SELECT n.*, place - first AS seq, v_members[2 * place - 1] AS id,
            v_members[2 * place] AS context
        FROM (
            SELECT n.*, generate_series(first, last) AS place FROM {_rows("p_runs", _RUN)}
        ) AS n
    ), logged AS (
        INSERT INTO swarmboard.log
            (board, revision, seq, type, task, agent, value, reason, time, in_run)
        SELECT p_board, v_base + revision, seq, 'task.posted', id, agent,
            concat(value, context, '}}'), reason, v_now, 1
        FROM members
    )
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, expires,
        attempts, gate, root, context, detail, created, updated, posted, posted_seq)
    SELECT p_board, id, kind, 'PENDING', priority, v_positions + position + seq, v_base + revision,
        expires - {NEXT} + v_now, 0, gate, root, context, detail, v_now, v_now,
        v_base + revision, seq
    FROM members;""",
    "events": f"""
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % {BLOCK} BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM {_rows("p_events", _EVENT)};""",
}

TAKE = f"""
FOREACH v_take SLICE 1 IN ARRAY p_takes LOOP
    v_expires := v_now + {_Take.lease};
    IF {_Take.kind} IS NOT NULL THEN {_claim(_first_of_kind())}
    ELSE {_claim(_first_of_kinds(_Take.limit))}
    END IF;
    IF v_rows IS NULL THEN
        v_takes := v_takes || 0::bigint;
    ELSE
        v_revision := v_revision + 1;
        v_takes := v_takes || v_revision;
        v_soonest := least(v_soonest, v_expires);
        IF {_Take.receipt_key} IS NOT NULL THEN
            v_expires := v_now + {_Take.receipt_life};
            v_soonest := least(v_soonest, v_expires);
            INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
            VALUES (p_board, '{Space.RECEIPT}', {_Take.receipt_key}, v_revision,
                {_Take.receipt_value}, v_expires, {_Take.agent}, v_now)
            {_REPLACING}, expires = v_expires;
        END IF;
    END IF;
    IF v_count > 0 THEN
        -- What is left of those that it picked is behind a gate.
        SELECT concat_ws(',', v_rows, string_agg({_AS_JSON}, ',')) INTO v_rows
        FROM swarmboard.task_rows
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM ({_first_of_kinds("v_count")}) AS gated));
    END IF;
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
"""

#: What a batch was answered when it first came, from its receipt.
REPLAY = f"""
SELECT state, base, time, takes INTO v_state, v_base, v_time, v_takes
FROM swarmboard.receipts WHERE board = p_board AND writer = p_writer;
FOR i IN 1 .. coalesce(cardinality(v_takes), 0) LOOP
    SELECT coalesce(string_agg({_AS_JSON}, ','), '') INTO v_rows FROM swarmboard.task_rows
    WHERE board = p_board AND status || '' = 'RUNNING' AND claim = v_takes[i] AND id = ANY(ARRAY(
        SELECT task FROM swarmboard.log WHERE board = p_board AND revision = v_takes[i]
    ));
    v_taken := concat_ws(',', v_taken, '[' || v_rows || ']');
END LOOP;
"""
