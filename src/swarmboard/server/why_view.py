"""`why` under a token that is limited to paths or kinds."""

from msgspec.structs import replace

from swarmboard.engine.history.why import Why
from swarmboard.engine.reader import Reader
from swarmboard.model.causes import Cause, Link, Origin
from swarmboard.rules.tokens import Grant
from swarmboard.server.log_view import Kinds

_OF_TASKS = ("posted", "handed_off", "answered", "depends_on")


def why(reader: Reader, grant: Grant, query: Why) -> Cause:
    """Only what can be reached through the keys and tasks that the token covers."""
    grant.check_keys(query.key)
    cause = query.run(reader)
    origins = {origin.revision: origin for origin in cause.origins}
    named = [link.name for o in cause.origins for link in o.links if link.relation in _OF_TASKS]
    kinds = Kinds(reader, grant, [*named, *(origin.task for origin in cause.origins)])
    shown: dict[int, Origin] = {}
    links = [cause.link]
    for link in links:
        origin = origins.get(link.revision)
        if origin is not None and link.revision not in shown:
            shown[link.revision] = _origin(grant, kinds, origin, link)
            links += shown[link.revision].links
    truncated = any(link.missing == "limit" for link in links)
    truncated |= any(origins[revision].more_links for revision in shown)
    return Cause(cause.key, cause.link, [shown[r] for r in sorted(shown, reverse=True)], truncated)


def _origin(grant: Grant, kinds: Kinds, origin: Origin, reached_by: Link) -> Origin:
    is_served = origin.task is not None and kinds.served(origin.task, origin.revision)
    # What another agent noted, or gave as its reason for a task, may quote any key.
    is_open = grant.paths is None or origin.agent == grant.agent
    return replace(
        origin,
        reason=origin.reason if is_open or reached_by.relation not in _OF_TASKS else None,
        task=origin.task if is_served else None,
        kind=origin.kind if is_served else None,
        notes=origin.notes if is_served and is_open else [],
        links=[shown for link in origin.links if (shown := _link(grant, kinds, link, origin))],
        more_links=0,
    )


def _link(grant: Grant, kinds: Kinds, link: Link, origin: Origin) -> Link | None:
    if link.relation not in _OF_TASKS:
        return link if grant.covers(link.name) else None
    if not kinds.served(link.name, origin.revision):
        return None
    # A preview is cut short, so a subscription's key or an error cannot be picked out of it.
    return link if grant.paths is None else replace(link, preview=None)
