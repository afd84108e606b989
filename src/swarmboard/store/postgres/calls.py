"""Picks the procedure for a batch, and gives it its arguments."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

from swarmboard.model.batch import NEVER, Batch, Topic
from swarmboard.model.rows import Space
from swarmboard.store.postgres.forms import Arrays, Scalars
from swarmboard.store.postgres.parameters import Parameter, parameter, table
from swarmboard.store.postgres.routines import GENERAL, MORE_NUMBERS, NUMBERS, PARTS, SHORTCUTS

Call = tuple[str, list[Parameter]]
#: The board, the writer and its serial number, and the newest revision known to be durable.
Sender = tuple[int, int, int, int]
_Parts = dict[str, Sequence[Any]]

# Between the ids and contexts of members. Their ids cannot hold it, and JSON escapes it.
_SEPARATOR = "\x1e"
_NUMBERS, _MORE_NUMBERS = (b"%d " * len(each.split(",")) for each in (NUMBERS, MORE_NUMBERS))
_CHANGE, _POST = int(Topic.CHANGE), int(Topic.CHANGE | Topic.WORK)
_SHORTCUT_FOR = {(form.parts, type(form) is Scalars): name for name, form in SHORTCUTS.items()}
_GENERAL_FOR = {form.parts: name for name, form in GENERAL.items()}
_agent_of, _all_parts = itemgetter(5), attrgetter(*PARTS)


def shortcut(sender: Sender, batch: Batch) -> Call | None:
    if (
        batch.topics != (_POST if batch.runs else _CHANGE)
        or (batch.soonest, batch.oldest) != (NEVER, NEVER)
        or (batch.reopens or batch.new_setup or batch.new_holds)
        or (batch.positions and not batch.runs)
    ):
        return None
    parts = _parts(batch)
    if len(parts) == 2 and batch.replaced and (puts := _as_puts(batch)):
        parts = {"puts": puts}
    is_one = sum(map(len, parts.values())) == len(parts)
    name = _SHORTCUT_FOR.get((tuple(parts), is_one))
    if name is None:
        return None
    params = _numbers(sender, batch)
    for part, rows in parts.items():
        params += map(parameter, rows[0]) if is_one else [_array(part, rows)]
    return _statement(name, len(params)), params


def general(sender: Sender, batch: Batch, takes: Sequence[Any], *, is_resent: bool) -> Call:
    parts = _parts(batch)
    if takes:
        parts["takes"] = takes
    name = _GENERAL_FOR.get(tuple(parts), "apply")
    more = (
        is_resent, batch.oldest, batch.horizon, batch.topics, batch.reopens, batch.soonest,
        batch.new_setup, batch.new_holds,
    )  # fmt: skip
    params = _numbers(sender, batch)
    params += (_MORE_NUMBERS % more).split()
    params += [_array(part, parts[part]) if part in parts else None for part in GENERAL[name].parts]
    return _statement(name, len(params)), params


def _parts(batch: Batch) -> _Parts:
    return {part: rows for part, rows in zip(PARTS, _all_parts(batch), strict=True) if rows}


def _as_puts(batch: Batch) -> list[tuple[Any, ...]] | None:
    """The batch's rows and events in one, if each of its commits only replaces an entry."""
    if not len(batch.replaced) == len(batch.events) == batch.revisions:
        return None
    puts = [
        (key, value, expected, expires, agent, task, reason, reads)
        for (space, key, _, value, expires, _, expected), (
            _, _, kind, logged_key, task, agent, _, reason, reads,
        ) in zip(batch.replaced, batch.events, strict=True)
        if kind == "put" and space == Space.ENTRY and key == logged_key
    ]  # fmt: skip
    return puts if len(puts) == batch.revisions else None


def _numbers(sender: Sender, batch: Batch) -> list[Parameter]:
    has_one_agent = len(batch.events) > 1 and len(set(map(_agent_of, batch.events))) == 1
    own = batch.setup, batch.holds, batch.revisions, batch.positions
    return [*(_NUMBERS % (*sender, *own, has_one_agent and not batch.runs)).split()]


def _array(part: str, rows: Sequence[Any]) -> Parameter:
    return _SEPARATOR.join(chain(*rows)).encode() if part == "members" else table(rows)


@lru_cache
def _statement(name: str, count: int) -> str:
    form = GENERAL.get(name) or SHORTCUTS[name]
    places = [f"${number}" for number in range(1, count + 1)]
    if isinstance(form, Arrays) and form.has("members"):
        place = form.parts.index("members") - len(form.parts)
        places[place] = f"string_to_array({places[place]}, chr({ord(_SEPARATOR)}))"
    return f"CALL swarmboard.{name}({', '.join(places)}, NULL)"
