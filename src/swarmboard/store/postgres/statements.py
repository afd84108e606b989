"""The statements that check and write each part of a batch, for `routines` to put together.

A failed check leaves the block `writing`.
"""

from swarmboard.model.rows import NEXT, TASK_COLUMNS, Space
from swarmboard.store.postgres.forms import Form
from swarmboard.store.tables import BLOCK, READY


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


def _revision(column: str) -> str:
    return f"CASE WHEN {column} > {NEXT} THEN {column} - {NEXT} + v_base ELSE {column} END"


def _expiry(kept: str) -> str:
    return f"""CASE WHEN n.expires > {NEXT} THEN n.expires - {NEXT} + v_now
        WHEN n.expires > 0 THEN {kept} END"""


def _insert(rows: str, expires: str = f"expires - {NEXT} + v_now") -> str:
    return f"""
    INSERT INTO swarmboard.records (board, space, key, version, value, expires, agent, time)
    SELECT p_board, space, key, {_revision("version")}, value, {expires}, agent, v_now
    FROM {rows}"""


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
_REPLACING = """ON CONFLICT (board, space, key) DO UPDATE
    SET version = excluded.version, value = excluded.value, agent = excluded.agent, time = v_now"""

_RECORD_SPACE = "{0}.board = p_board AND {0}.space = n.space"
_RECORD_KEY = _RECORD_SPACE + " AND {0}.key = n.key"
_RECORD = f"FROM swarmboard.records r WHERE {_RECORD_SPACE.format('r')}"
_TASK_KEY = "{0}.board = p_board AND {0}.id = n.id"


def statements(form: Form) -> dict[str, str]:
    """By part, in the order in which they run: no write comes before `replaced` (see `Arrays`).

    `members` belongs to `runs`.
    """
    rows = form.rows
    every = {
        "guards": f"""
    PERFORM FROM {rows("guards")}, LATERAL (
        SELECT coalesce(CASE WHEN n.space = '{Space.TASK}'
            THEN (SELECT version FROM swarmboard.task_rows t
                WHERE t.board = p_board AND t.id = n.key)
            ELSE (SELECT CASE WHEN value IS NULL THEN -version ELSE version END
                {_RECORD} AND r.key = n.key)
        END, 0) AS state OFFSET 0
    ) AS stored WHERE state < n.low OR state > n.high LIMIT 1;
    EXIT writing WHEN FOUND;""",
        "ranges": f"""
    PERFORM FROM {rows("ranges")}
    WHERE CASE WHEN n.revision < v_base THEN EXISTS (
        SELECT {_RECORD} AND r.key >= n.low AND r.key < n.high AND r.version > n.revision
    ) END LIMIT 1;
    EXIT writing WHEN FOUND;""",
        "replaced": f"""
    UPDATE swarmboard.records t SET version = {_revision("n.version")}, value = n.value,
        expires = {_expiry("t.expires")}, agent = n.agent, time = v_now
    FROM {rows("replaced")}
    WHERE {form.matches("records", _RECORD_KEY)}
        AND t.version = n.expected AND t.value IS NOT NULL;
    {form.all_or_none("replaced")}""",
        "updated": f"""
    UPDATE swarmboard.task_rows t SET
        kind = n.kind, status = n.status, version = {_revision("n.version")},
        claim = {_revision("n.claim")}, expires = {_expiry("t.expires")}, agent = n.agent,
        attempts = n.attempts, gate = n.gate, context = coalesce(n.context, t.context),
        result = n.result, detail = n.detail,
        updated = CASE WHEN n.version > {NEXT} THEN v_now ELSE t.updated END
    FROM {rows("updated")}
    WHERE {form.matches("task_rows", _TASK_KEY)} AND t.version = n.expected;
    {form.all_or_none("updated")}""",
        "records": f"{_insert(rows('records'))} {_REPLACING}, expires = excluded.expires;",
        "created": f"{_insert(rows('created'))};",
        "rewritten": f"{_insert(rows('rewritten'), 'NULL')} {_REPLACING};",
        "erased": f"""
    DELETE FROM swarmboard.records WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid {_RECORD} AND r.key = n.key) FROM {rows("erased")}
    ));""",
        "posted": f"""
    INSERT INTO swarmboard.task_rows (board, {TASK_COLUMNS})
    SELECT p_board, id, kind, status, priority, position - {NEXT} + v_positions,
        version - {NEXT} + v_base, claim - {NEXT} + v_base, expires - {NEXT} + v_now, agent,
        attempts, gate, root, context, result, detail, v_now, v_now
    FROM {rows("posted")};""",
        "runs": f"""
    INSERT INTO swarmboard.task_rows (board, id, kind, status, priority, position, version, expires,
        attempts, gate, root, context, detail, created, updated, posted, posted_seq)
    SELECT p_board, id, kind, 'PENDING', priority, v_positions + position + seq, v_base + revision,
        expires - {NEXT} + v_now, 0, gate, root, context, detail, v_now, v_now,
        v_base + revision, seq
    FROM {rows("runs")};
    INSERT INTO swarmboard.log
        (board, revision, seq, type, task, agent, value, reason, time, in_run)
    SELECT p_board, v_base + revision, seq, 'task.posted', id, agent,
        concat(value, context, '}}'), reason, v_now, 1
    FROM {rows("runs")};""",
        "events": f"""
    INSERT INTO swarmboard.log
        (board, revision, seq, type, key, task, agent, value, reason, reads, time, follows)
    SELECT p_board, v_base + revision, seq, type, key, task, agent, value, reason, reads, v_now,
        CASE WHEN p_one_agent AND (v_base + revision) % {BLOCK} BETWEEN 1 AND revision - 1
        THEN 1 END
    FROM {rows("events")};""",
    }
    return {part: statement for part, statement in every.items() if form.has(part)}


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
