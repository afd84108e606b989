"""Finding events by key, many at a time."""

from collections.abc import Sequence

from msgspec import Struct

from swarmboard.engine.reader import Reader
from swarmboard.store.bulk import Given

#: The columns of an event's place in the log, and the match for them.
PLACE = {"revision": int, "seq": int}
AT_PLACE = "revision = given_revision AND seq = given_seq"


class Write(Struct, frozen=True, gc=False):
    """A put, a delete or an append."""

    revision: int
    seq: int
    type: str
    #: The start of its value. Empty if there is none, as after a purge.
    start: str


def last_writes(
    reader: Reader, wanted: Sequence[tuple[str, int]], characters: int = 0
) -> dict[tuple[str, int], Write]:
    """For keys and revisions, the key's last write by then, if the log holds one."""
    if not wanted:
        return {}
    source, params = reader.store.bulk.table(Given({"key": str, "at": int}, wanted))
    start = f"coalesce(substr(value, 1, {characters}), '')" if characters else "''"
    # With `key = given_key`, a planner could get this order from the primary key, and scan.
    sql = f"""
        SELECT given_key, given_at, (
            SELECT revision || ' ' || seq || ' ' || type || ' ' || start FROM (
                SELECT key, revision, seq, type, {start} AS start FROM swarmboard.keyed_log
                WHERE board = $1 AND key >= given_key AND (key, revision) <= (given_key, given_at)
                    AND type IN ('put', 'delete', 'append')
                ORDER BY key DESC, revision DESC, seq DESC LIMIT 1
            ) AS latest
        ) FROM {source}
    """
    writes = {}
    for key, at, found in reader.rows(sql, *params):
        if found is not None:
            revision, seq, kind, value = found.split(" ", 3)
            writes[key, at] = Write(int(revision), int(seq), kind, value)
    return writes
