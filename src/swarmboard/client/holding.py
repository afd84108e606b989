"""What this thread or task holds. A holder who waited in line for more could deadlock."""

import weakref
from contextvars import ContextVar

from swarmboard.engine.leases import Lease

_leases: ContextVar[tuple[weakref.ref[Lease], ...]] = ContextVar("swarmboard_holding", default=())


def note(lease: Lease) -> None:
    _leases.set((*filter(_stands, _leases.get()), weakref.ref(lease)))


def anything() -> bool:
    return any(map(_stands, _leases.get()))


def _stands(reference: weakref.ref[Lease]) -> bool:
    lease = reference()
    return lease is not None and not (lease.ended or lease.lost)
