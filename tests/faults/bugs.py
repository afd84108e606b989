"""Deliberate bugs. Most are switched in by a client process, before it connects."""

from msgspec.structs import replace

from devtools.postgres import ask
from swarmboard.engine.queries import log
from swarmboard.rules import holds
from swarmboard.rules.draft import Draft
from swarmboard.store.postgres import connection
from swarmboard.store.postgres.fence import Fence
from swarmboard.store.postgres.routines import GENERAL, SHORTCUTS


def drop_guards():
    """The store no longer checks that what was read is unchanged."""
    seal = Draft.seal

    def without_guards(draft, horizon):
        batch = seal(draft, horizon)
        batch.guards = [guard for guard in batch.guards if guard[0] != "entry"]
        return batch

    Draft.seal = without_guards


def drop_range_guards():
    """A commit no longer depends on the paths that it scanned."""
    Draft._guard_range = lambda *arguments: None


def drop_lease_fence():
    """Who has lost a lock or a claim can still write."""
    holds.check_leases = lambda draft: None
    holds.running_task = lambda draft: draft.task(draft.by.task)


def skip_events():
    """A page of the log ends inside a revision, and the next starts after that revision."""
    run = log.Log.run

    def by_whole_revisions(query, reader):
        page = run(replace(query, limit=5), reader)
        return replace(page, cursor=page.cursor.partition(".")[0])

    log.Log.run = by_whole_revisions


def drop_receipts():
    """A commit that is sent again finds no receipt, as it comes under another writer's name."""
    text = connection.Connection.text

    def under_a_new_name(self, sql, params):
        if sql.startswith("CALL swarmboard.apply") and params[9] == b"1":
            params = [params[0], b"%d" % (int(params[1]) ^ 1), *params[2:]]
        return text(self, sql, params)

    connection.Connection.text = under_a_new_name


def drop_read_fence():
    """A read reports what it finds, on disk or not."""
    Fence.secure = lambda *arguments: None


def drop_flush(url):
    """A commit is acknowledged before it is on disk. This one is in the database."""
    for name in GENERAL | SHORTCUTS:
        [(source,)] = ask(url, f"SELECT pg_get_functiondef('swarmboard.{name}'::regproc)")
        assert "swarmboard.flush()" in source
        ask(url, source.replace("swarmboard.flush()", "NULL"))
