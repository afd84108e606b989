"""A session service for Google's Agent Development Kit.

    adk/APP/state/KEY                           an entry for each `app:` key
    adk/APP/users/USER/state/KEY                an entry for each `user:` key
    adk/APP/users/USER/sessions/ID              the session's head entry, and its stream of events
    adk/APP/users/USER/sessions/ID/state/KEY    an entry for each key of the session's own

Every append rewrites the small head, so its version tells whether a `Session` object is stale.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from copy import deepcopy
from posixpath import join
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from swarmboard import AsyncBoard, AsyncTransaction, Board, Conflict, Entry
from swarmboard.adapters.boards import check_board
from swarmboard.adapters.names import segment, unsegment
from swarmboard.model.extras import needs_extra

with needs_extra("adk"):
    from google.adk.errors import StaleSessionError
    from google.adk.errors.already_exists_error import AlreadyExistsError
    from google.adk.errors.session_not_found_error import SessionNotFoundError
    from google.adk.events import Event, EventActions
    from google.adk.platform.time import get_time
    from google.adk.platform.uuid import new_uuid
    from google.adk.sessions import BaseSessionService, Session, State
    from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

# ADK gives each `Session` a private marker for its service to use. Ours is the head's version.
_MARKER_PREFIX = "swarmboard:"

#: Entries by their parent's path, then by their unescaped name.
_Folders = defaultdict[str, dict[str, Entry]]

_queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()


class BoardSessionService(BaseSessionService):
    """ADK's sessions, events and state, kept under `path`."""

    def __init__(self, board: Board | AsyncBoard, *, path: str = "adk") -> None:
        self._board = check_board(board).aio()
        self._path = path

    def session_path(self, *, app_name: str, user_id: str, session_id: str) -> str:
        """The name of the session's stream, which is also the path of its entries."""
        return _User(self._path, app_name, user_id).session_path(session_id)

    async def create_session(
        self,
        *,
        app_name: str,
        user_id: str,
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
    ) -> Session:
        user, session_id = _User(self._path, app_name, user_id), session_id or new_uuid()
        path, given, now = user.session_path(session_id), _state_json(state or {}), get_time()

        async def create(tx: AsyncTransaction) -> int:
            if await tx.get(path):
                raise AlreadyExistsError(f"Session {session_id!r} already exists.")
            tx.put(path, _head(now, last_event_id=None))
            return await tx.commit()

        # Read outside the transaction, so that a busy `app:` key cannot hold it up.
        shared, _ = await self._scan(user.app_state, user.user_state)
        state = user.read_state(session_id, shared) | given
        session = Session(id=session_id, app_name=app_name, user_id=user_id, state=state)
        _mark(session, await self._transact(user.entries(session_id, given), create), now)
        return session

    async def get_session(
        self,
        *,
        app_name: str,
        user_id: str,
        session_id: str,
        config: GetSessionConfig | None = None,
    ) -> Session | None:
        user = _User(self._path, app_name, user_id)
        path = user.session_path(session_id)
        folders, revision = await self._scan(path, user.app_state, user.user_state)
        if session_id not in folders[user.sessions]:
            return None
        session = user.session(session_id, folders)
        session.events = await self._events(path, config or GetSessionConfig(), revision)
        return session

    async def list_sessions(
        self, *, app_name: str, user_id: str | None = None
    ) -> ListSessionsResponse:
        if user_id is None:
            folders, _ = await self._scan(join(self._path, segment(app_name)))
            names = {path.split("/")[-2] for path in folders if path.endswith("/sessions")}
            users = [_User(self._path, app_name, unsegment(name)) for name in names]
        else:
            users = [user := _User(self._path, app_name, user_id)]
            folders, _ = await self._scan(user.sessions, user.app_state, user.user_state)
        sessions = [user.session(id, folders) for user in users for id in folders[user.sessions]]
        sessions.sort(key=lambda session: (session.last_update_time, session.user_id, session.id))
        return ListSessionsResponse(sessions=sessions)

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        """Delete the session's events and its own state, from the board's history too."""
        await self._board.purge(_User(self._path, app_name, user_id).session_path(session_id))

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        path = _User(self._path, app_name, user_id).user_state
        folders, _ = await self._scan(path)
        return {name: entry.value for name, entry in folders[path].items()}

    async def append_event(self, session: Session, event: Event) -> Event:
        await self._append(session, [event])
        return event

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Append the events and apply their state in one commit."""
        await self._append(session, events)
        return list(events)

    async def _append(self, session: Session, events: list[Event]) -> None:
        async def append_in_turn() -> None:
            # Parallel agents share one object, and must not find it stale by each other's events.
            async with _queue_for(id(session)):
                _mark(session, await self._commit(session, whole), whole[-1].timestamp)
                for event in whole:
                    await BaseSessionService.append_event(self, session, event)

        if whole := [event for event in events if not event.partial]:
            # A commit can outlive its caller's cancellation, and the object must learn of it:
            # the runner appends through it again to close an aborted invocation.
            await asyncio.shield(append_in_turn())

    async def _commit(self, session: Session, events: list[Event]) -> int:
        """Store the events if `session` is up to date, and return the head's new version."""
        user = _User(self._path, session.app_name, session.user_id)
        path = user.session_path(session.id)
        items = [_event_json(event) for event in events]
        changes = {key: new for event in events for key, new in event.actions.state_delta.items()}
        entries = user.entries(session.id, _state_json(changes))
        version = _marked_version(session) or await self._version_by_content(session, path)

        async def append(tx: AsyncTransaction) -> int:
            tx.put(path, _head(events[-1].timestamp, events[-1].id), version=version)
            tx.append(path, items)
            try:
                return await tx.commit()
            except Conflict as conflict:
                if conflict.key == path and not conflict.out_of_turn:
                    raise _refusal(session, exists=bool(conflict.found)) from conflict
                raise  # another process wrote shared state just now, so `transact` goes again

        return await self._transact(entries, append)

    async def _transact(
        self, entries: dict[str, Any], finish: Callable[[AsyncTransaction], Awaitable[int]]
    ) -> int:
        """Put the entries, in a transaction that `finish` adds to and commits."""

        async def write(tx: AsyncTransaction) -> int:
            for key, value in entries.items():
                tx.put(key, value)
            return await finish(tx)

        if not entries:
            # All else names its version, so no snapshot is needed, which saves a round trip.
            return await finish(self._board.transaction())
        # Sessions that write one `app:` key at once would otherwise all conflict, round by round.
        async with AsyncExitStack() as turns:
            for key in sorted(entries):
                await turns.enter_async_context(_queue_for((self._board.name, key)))
            return await self._board.transact(write)

    async def _version_by_content(self, session: Session, path: str) -> int:
        """The head's version, for an up-to-date session that lost its marker, as through JSON."""
        head = await self._board.get(path)
        if head is None:
            raise _refusal(session, exists=False)
        last = head.value["last_event_id"]
        if session.events:
            current = any(event.id == last for event in reversed(session.events))
        else:  # made by hand, or loaded without its events
            current = last is None or session.last_update_time == head.value["last_update_time"]
        if not current:
            raise _refusal(session, exists=True)
        return head.version

    async def _scan(self, *paths: str) -> tuple[_Folders, int]:
        """The entries under the paths in one snapshot, and its revision."""
        folders: _Folders = defaultdict(dict)
        at = None
        for path in paths:
            entries = await self._board.scan(path, at=at)
            at = entries.revision
            for entry in entries:
                parent, _, name = entry.key.rpartition("/")
                folders[parent][unsegment(name)] = entry
        return folders, entries.revision

    async def _events(self, stream: str, config: GetSessionConfig, revision: int) -> list[Event]:
        count, since = config.num_recent_events, config.after_timestamp
        if count == 0:
            return []
        items = await self._board.read(stream, last=count if since is None else None, at=revision)
        if since is not None:
            # Callers set the timestamps, so they need not rise along the stream.
            items = [item for item in items if item.value["timestamp"] >= since][-(count or 0) :]
        return [Event.model_validate(item.value) for item in items]


class _User:
    """Where one user of one app has their sessions and state."""

    def __init__(self, root: str, app_name: str, user_id: str) -> None:
        self.app_name, self.user_id = app_name, user_id
        app = join(root, segment(app_name))
        user = f"{app}/users/{segment(user_id)}"
        self.app_state = f"{app}/state"
        self.user_state = f"{user}/state"
        self.sessions = f"{user}/sessions"

    def session_path(self, session_id: str) -> str:
        return f"{self.sessions}/{segment(session_id)}"

    def session(self, session_id: str, folders: _Folders) -> Session:
        """The session with its state, and no events."""
        state = self.read_state(session_id, folders)
        session = Session(id=session_id, app_name=self.app_name, user_id=self.user_id, state=state)
        head = folders[self.sessions][session_id]
        _mark(session, head.version, head.value["last_update_time"])
        return session

    def read_state(self, session_id: str, folders: _Folders) -> dict[str, Any]:
        # The sessions of one listing must not share the objects of their shared state.
        return {
            prefix + name: deepcopy(entry.value) if prefix else entry.value
            for prefix, path in self._scopes(session_id).items()
            for name, entry in folders[path].items()
        }

    def entries(self, session_id: str, state: dict[str, Any]) -> dict[str, Any]:
        """The same values, by their keys on the board."""
        scopes, entries = self._scopes(session_id), {}
        for key, value in state.items():
            prefix = next(prefix for prefix in scopes if key.startswith(prefix))
            entries[f"{scopes[prefix]}/{segment(key.removeprefix(prefix))}"] = value
        return entries

    def _scopes(self, session_id: str) -> dict[str, str]:
        return {
            State.APP_PREFIX: self.app_state,
            State.USER_PREFIX: self.user_state,
            "": f"{self.session_path(session_id)}/state",
        }


def _queue_for(name: Hashable) -> asyncio.Lock:
    """A lock for this event loop's callers, which lasts while one holds it or waits."""
    return _queues.setdefault((asyncio.get_running_loop(), name), asyncio.Lock())


def _head(last_update_time: float, last_event_id: str | None) -> dict[str, Any]:
    return {"last_update_time": last_update_time, "last_event_id": last_event_id}


def _mark(session: Session, version: int, last_update_time: float) -> None:
    session._storage_update_marker = f"{_MARKER_PREFIX}{version}"
    session.last_update_time = last_update_time


def _marked_version(session: Session) -> int | None:
    marker = session._storage_update_marker or ""
    return int(marker.removeprefix(_MARKER_PREFIX)) if marker.startswith(_MARKER_PREFIX) else None


def _refusal(session: Session, *, exists: bool) -> Exception:
    if not exists:
        return SessionNotFoundError(f"Session {session.id!r} does not exist, or was deleted.")
    return StaleSessionError(
        f"Session {session.id!r} has changed since it was loaded. Load it again and retry."
    )


def _temporary(state: dict[str, Any]) -> set[str]:
    return {key for key in state if key.startswith(State.TEMP_PREFIX)}


# ADK's own serializers decide what bytes, dates and NaN become, as in its database services.


def _event_json(event: Event) -> Any:
    temporary = _temporary(event.actions.state_delta)
    exclude = {"actions": {"state_delta": temporary}} if temporary else None
    return msgspec.json.decode(event.model_dump_json(exclude_none=True, exclude=exclude))


def _state_json(state: dict[str, Any]) -> dict[str, Any]:
    if not state:
        return {}
    actions = EventActions(state_delta=state)
    dumped = actions.model_dump_json(exclude={"state_delta": _temporary(state)})
    return msgspec.json.decode(dumped)["state_delta"]  # type: ignore[no-any-return]
