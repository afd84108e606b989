"""A board as plain dictionaries, written from the documented behaviour and sharing no code."""

import copy
from dataclasses import dataclass, field

from swarmboard import Conflict, Invalid, LeaseLost, Locked, NotFound

#: Schemas by name, each with what it means.
SCHEMAS = {
    "has x": ({"required": ["x"]}, lambda value: "x" in value),
    "one member": ({"maxProperties": 1}, lambda value: len(value) <= 1),
}


def covers(path, key):
    return path == "" or key.split("/")[: path.count("/") + 1] == path.split("/")


@dataclass
class Entry:
    value: dict
    version: int
    expires: float | None


@dataclass
class State:
    entries: dict = field(default_factory=dict)
    streams: dict = field(default_factory=dict)  # name: values

    def under(self, path):
        found = sorted(self.entries.items())
        return [(key, entry.value, entry.version) for key, entry in found if covers(path, key)]


class Reference:
    def __init__(self):
        self.now = self.revision = self.floor = 0
        self.state = State()
        self.past = {0: State()}
        self.log = []  # [revision, type, key, value]
        self.times = {}  # revision: time
        self.reads = {}  # revision: {key: version}
        self.locks = {}  # path: (token, expires)
        self.schemas = {}  # path: name

    def version(self, key):
        return self.state.entries[key].version if key in self.state.entries else 0

    def last_change(self, path, types, *, exact=True):
        matches = str.__eq__ if exact else covers
        changes = (at for at, kind, key, _ in self.log if kind in types and matches(path, key))
        return max(changes, default=0)

    def commit(self, events):
        if events:
            self.revision += 1
            self.log += [[self.revision, *copy.deepcopy(event)] for event in events]
            self.times[self.revision] = self.now
            self.past[self.revision] = copy.deepcopy(self.state)

    def advance(self, seconds):
        self.now += seconds
        entries = self.state.entries
        gone = [key for key, e in entries.items() if e.expires and e.expires <= self.now]
        lost = [path for path, (_, expires) in self.locks.items() if expires <= self.now]
        self.state.entries = {key: entry for key, entry in entries.items() if key not in gone}
        self.locks = {path: lock for path, lock in self.locks.items() if path not in lost}
        self.commit([("delete", k, None) for k in gone] + [("lock.expired", p, None) for p in lost])

    def retain(self, age, revisions):
        """Set a retention. History goes once it is a tenth over either limit."""
        limits = {"age": age, "revisions": revisions}
        self.commit([("retention.set", None, limits if age or revisions else None)])
        floors = [self.floor]
        if revisions and self.revision - self.floor >= 1.1 * revisions:
            floors.append(self.revision - revisions + 1)
        if age and self.now - self.times[max(self.floor, 1)] > 1.1 * age:
            floors.append(min(at for at, time in self.times.items() if self.now - time <= age))
        self.floor = max(floors)

    # Each change gives the errors that apply to it, and a function that makes it.

    def lock(self, paths, lease):
        def make():
            self.locks |= dict.fromkeys(paths, (self.revision + 1, self.now + lease))
            self.commit([("lock.acquired", path, None) for path in paths])

        return {error for path in paths for error in self._path_errors(path, None)}, make

    def unlock(self, token, event):
        held = [path for path, lock in self.locks.items() if lock[0] == token]
        self.locks = {path: lock for path, lock in self.locks.items() if path not in held}
        self.commit([(event, path, None) for path in held])

    def set_schema(self, path, name, token):
        def make():
            self.schemas = {p: n for p, n in (self.schemas | {path: name}).items() if n}
            kind, value = ("schema.set", SCHEMAS[name][0]) if name else ("schema.removed", None)
            self.commit([(kind, path, value)])

        if self.schemas.get(path) == name:
            return self._lease_errors(token), lambda: None
        errors = self._path_errors(path, token)
        if name and not all(SCHEMAS[name][1](value) for _, value, _ in self.state.under(path)):
            errors.add(Invalid)
        return errors, make

    def purge(self, path, token):
        def make():
            events = [("delete", key, None) for key, _, _ in self.state.under(path)]
            events += [("truncate", name, 0) for name in self.state.streams if covers(path, name)]
            for state in (self.state, *self.past.values()):
                for space in (state.entries, state.streams):
                    for key in [key for key in space if covers(path, key)]:
                        del space[key]
            for event in self.log:
                if event[1] in ("put", "append") and covers(path, event[2]):
                    event[3] = None
            self.commit([*events, ("purge", path, None)])

        return self._path_errors(path, token), make

    def write(self, edits, token, *, reads=None, also=()):
        """`edits` are (method, key, argument, ttl or length), in one commit."""
        after, errors, events = copy.deepcopy(self.state), self._lease_errors(token), []
        for method, key, argument, option in edits:
            try:
                if method in ("append", "truncate"):
                    events += _edit_stream(after.streams, method, key, argument, option)
                else:
                    self._edit_entry(after.entries, method, key, argument, option)
            except (Conflict, Invalid, NotFound) as error:
                errors.add(type(error))
        for key in {key for method, key, _, _ in edits if method not in ("append", "truncate")}:
            if entry := after.entries.get(key):
                events.append(("put", key, entry.value))
                rules = [SCHEMAS[name][1] for p, name in self.schemas.items() if covers(p, key)]
                errors |= {Invalid for fits in rules if not fits(entry.value)}
            elif key in self.state.entries:
                events.append(("delete", key, None))
        # A write that is refused for another reason too may still meet the lock first.
        touched = [key for _, key, _, _ in edits] if errors else [key for _, key, _ in events]
        for path, (holder, _) in self.locks.items():
            errors |= {Locked for key in touched if holder != token and covers(path, key)}

        def make():
            self.state = after
            self.reads[self.revision + 1] = (reads or {}) if events else {}
            self.commit([*events, *also])

        return errors, make

    def _edit_entry(self, entries, method, key, argument, ttl):
        old, version = entries.get(key), self.revision + 1
        if method == "put":
            entries[key] = Entry(argument, version, ttl and self.now + ttl)
        elif method == "delete":
            entries.pop(key, None)
        elif method == "merge":
            members = (old.value if old else {}) | argument
            value = {name: member for name, member in members.items() if member is not None}
            entries[key] = Entry(value, version, old and old.expires)
        elif old is None:
            raise NotFound(key)
        else:
            value = dict(old.value)
            for operation in argument:
                name = operation["path"][1:]
                if operation["op"] == "add":
                    value[name] = operation["value"]
                elif value.pop(name, None) is None:
                    raise Invalid(key)
            entries[key] = Entry(value, version, old.expires)

    def _lease_errors(self, token):
        is_held = token is None or any(lock[0] == token for lock in self.locks.values())
        return set() if is_held else {LeaseLost}

    def _path_errors(self, path, token):
        others = [locked for locked, lock in self.locks.items() if lock[0] != token]
        overlapping = {Locked for other in others if covers(other, path) or covers(path, other)}
        return self._lease_errors(token) | overlapping


def _edit_stream(streams, method, name, argument, length):
    items = streams.get(name, [])
    if length not in (None, len(items)):
        raise Conflict(name)
    if method == "append":
        streams[name] = items + argument
        return [("append", name, item) for item in argument]
    if argument > len(items):
        raise Invalid(name)
    if argument == len(items):
        return []
    streams[name] = items[:argument]
    return [("truncate", name, argument)]
