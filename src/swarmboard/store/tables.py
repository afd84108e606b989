"""The parts of the format that are the same in both databases."""

# Secondary indexes are all partial, so that a planner with poor statistics cannot pick one for a
# lookup by key. `position > 0` is always true: a query names it to use that index.
INDEXES_1 = """
CREATE INDEX {index}records_by_expiry ON swarmboard.records (board, expires)
    WHERE expires IS NOT NULL;
CREATE INDEX {index}tasks_ready ON swarmboard.task_rows (board, kind, priority DESC, position)
    WHERE status = 'PENDING' AND expires IS NULL;
CREATE INDEX {index}tasks_by_expiry ON swarmboard.task_rows (board, expires)
    WHERE expires IS NOT NULL;
CREATE INDEX {index}tasks_by_status ON swarmboard.task_rows (board, status, kind, position)
    WHERE position > 0 AND status <> 'RUNNING';
CREATE INDEX {index}tasks_by_root ON swarmboard.task_rows (board, root, position)
    WHERE root IS NOT NULL;
CREATE INDEX {index}log_by_key ON swarmboard.log (board, key, revision) WHERE key IS NOT NULL;
CREATE INDEX {index}log_by_task ON swarmboard.log (board, task, revision) WHERE task IS NOT NULL;
CREATE INDEX {index}log_by_agent ON swarmboard.log (board, agent, revision) WHERE seq = 0;
"""

#: The first expiry on board `$1`, or NULL.
FIRST_EXPIRY = """
SELECT min(expires) FROM (
    SELECT * FROM (SELECT expires FROM swarmboard.records
        WHERE board = $1 AND expires IS NOT NULL ORDER BY expires LIMIT 1) AS of_records
    UNION ALL
    SELECT * FROM (SELECT expires FROM swarmboard.task_rows
        WHERE board = $1 AND expires IS NOT NULL ORDER BY expires LIMIT 1) AS of_tasks
) AS firsts
"""
