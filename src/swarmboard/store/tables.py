"""The parts of the format that are the same in both databases."""

from swarmboard.model.batch import NEVER
from swarmboard.model.rows import Gate

#: 1 for a task that runs, awaits a retry or is parked, 0 for one that is merely delayed. The index
#: on expiry keeps the two apart, so that a million delayed tasks do not hide the few others.
UNDER_WAY = f"(CASE WHEN attempts > 0 OR gate = {Gate.PARKED} THEN 1 ELSE 0 END)"

READY = "status = 'PENDING' AND expires IS NULL"
#: Ready tasks of the usual priority. The index of ready tasks has them in the order of posting, so
#: the index on status leaves them out, as it does running ones, which are found by their expiry.
IN_LINE = f"{READY} AND priority = 0"
#: What the index on status holds. `position > 0` is always true: a query names it to use the index.
LISTED = """position > 0 AND status <> 'RUNNING'
    AND (status <> 'PENDING' OR expires IS NOT NULL OR priority <> 0)"""

#: Revisions come in blocks of this many. A commit by the agent who made its block's first may be
#: marked `follows`, which keeps it out of the index on agents and saves a page's write.
BLOCK = 16
LEADS = "seq = 0 AND follows IS NULL"

#: What the index on tasks' events holds. It leaves out the posting of a task in a run (see
#: `Batch.runs`), whose own row says where that is.
BY_TASK = "task IS NOT NULL AND in_run IS NULL"
#: Matches that event, of the task that meets a condition.
POSTING = """(revision, seq) = (
    SELECT posted, posted_seq FROM swarmboard.task_rows WHERE board = $1 AND {}
)"""

#: The types of event that most commits have.
ROUTINE_TYPES = ("put", "append", "task.posted", "task.claimed", "task.completed", "once")
#: What the index on types holds. A query that is meant for another index says `type || ''`.
BY_TYPE = " AND ".join(f"type <> '{routine}'" for routine in ROUTINE_TYPES)

#: What the index on keys holds. On SQLite, the puts of a large batch wait in a small index of their
#: own, as the large one would take a page for each key. To find puts by key, read `keyed_log`,
#: and select all that the query orders by.
FILED = "recent IS NULL"

# Secondary indexes are all partial, so that a planner with poor statistics cannot pick one for a
# lookup by key.
INDEXES_1 = f"""
CREATE INDEX {{index}}records_by_expiry ON swarmboard.records (board, expires)
    WHERE expires IS NOT NULL;
CREATE INDEX {{index}}tasks_ready ON swarmboard.task_rows (board, kind, priority DESC, position)
    WHERE {READY};
CREATE INDEX {{index}}tasks_by_expiry ON swarmboard.task_rows (board, {UNDER_WAY}, expires)
    WHERE expires IS NOT NULL;
CREATE INDEX {{index}}tasks_by_status ON swarmboard.task_rows (board, status, kind, position)
    WHERE {LISTED};
CREATE INDEX {{index}}tasks_by_root ON swarmboard.task_rows (board, root, position)
    WHERE root IS NOT NULL;
CREATE INDEX {{index}}log_by_task ON swarmboard.log (board, task, revision) WHERE {BY_TASK};
CREATE INDEX {{index}}log_by_agent ON swarmboard.log (board, agent, revision) WHERE {LEADS};
CREATE INDEX {{index}}log_by_type ON swarmboard.log (board, type, revision, seq) WHERE {BY_TYPE};
"""


def by_expiry(columns: tuple[str, str], until: str, limit: str) -> str:
    """These columns of the first records and tasks to expire on board `$1`, `limit` of each."""
    of_records, of_tasks = columns
    ranges = [
        f"{of_records} FROM swarmboard.records WHERE",
        *(f"{of_tasks} FROM swarmboard.task_rows WHERE {UNDER_WAY} = {n} AND" for n in (0, 1)),
    ]
    rest = f"board = $1 AND expires <= {until} ORDER BY expires LIMIT {limit}"
    return " UNION ALL ".join(f"SELECT * FROM (SELECT {each} {rest}) AS part" for each in ranges)


#: The first expiry on board `$1`, or NULL.
FIRST_EXPIRY = f"""
SELECT min(expires) FROM ({by_expiry(("expires", "expires"), str(NEVER), "1")}) AS firsts
"""
