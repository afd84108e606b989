"""The commit of a purge: everything under some paths is deleted."""

from swarmboard.model.batch import NEVER
from swarmboard.model.paths import owned
from swarmboard.model.rows import Space
from swarmboard.rules import holds, state, subscriptions
from swarmboard.rules.command import Command, Landed
from swarmboard.rules.draft import Draft


class Clear(Command[int | None]):
    """Delete the entries and streams that were listed under paths, and those written since.

    Gives the commit's revision, or None if the listing is too old to be checked.
    """

    paths: list[str]
    entries: list[str]
    streams: list[str]
    listed_at: int
    #: The listing held all that there was.
    is_last: bool
    reason: str | None = None

    def decide(self, draft: Draft) -> int | None:
        draft.reason = self.reason
        for path in self.paths:
            holds.check_all_unlocked(draft, path)
        if not draft.remembers(self.listed_at):
            return None
        entries = self._existing(draft, Space.ENTRY, self.entries)
        streams = self._existing(draft, Space.STREAM, self.streams)
        watched = [
            (key, subscription.name)
            for key in (*entries, *streams)
            for subscription in subscriptions.subscribers(draft, key)
        ]
        draft.preload((Space.ENTRY, key) for key, _ in watched)
        draft.preload((Space.SERIAL, owned(owned(name, key))) for key, name in watched)
        for key in entries:
            state.record_change(draft, key, None)
        for stream in streams:
            draft.emit("truncate", stream, "0")
            draft.put(Space.STREAM, stream, None)
            for subscription in subscriptions.subscribers(draft, stream):
                subscriptions.fire(draft, subscription, stream)
        if self.is_last:
            for path in self.paths:
                draft.emit("purge", path)
        return draft.latest

    def _existing(self, draft: Draft, space: str, listed: list[str]) -> list[str]:
        exists = dict.fromkeys(listed, True)
        for path in self.paths:
            for record in draft.changed_under(space, path, self.listed_at, NEVER):
                exists[record.key] = record.value is not None
        return sorted(key for key, is_there in exists.items() if is_there)

    def answer(self, decided: int | None, landed: Landed) -> int | None:
        return None if decided is None else landed.revision(decided)
