"""The public names, which `swarmboard` gives out."""

from swarmboard.client.aio.board import AsyncBoard, AsyncHeldLock
from swarmboard.client.aio.log import AsyncWatch
from swarmboard.client.aio.step import AsyncStep
from swarmboard.client.aio.transaction import AsyncTransaction
from swarmboard.client.connecting import connect, connect_async
from swarmboard.client.step_state import Suspended
from swarmboard.client.sync.board import Board, HeldLock
from swarmboard.client.sync.log import Watch
from swarmboard.client.sync.step import Step
from swarmboard.client.sync.transaction import Transaction
from swarmboard.model.causes import Cause, Link, Origin
from swarmboard.model.errors import (
    Compacted,
    Conflict,
    Denied,
    Error,
    Invalid,
    LeaseLost,
    Locked,
    MissingExtra,
    NotFound,
    OutcomeUnknown,
    OverBudget,
    Rewound,
    TaskFailed,
    Unavailable,
)
from swarmboard.model.history import BoardInfo, Compaction, Retention
from swarmboard.model.results import (
    Attempt,
    Document,
    Entries,
    Entry,
    Event,
    Item,
    Lock,
    Question,
    Status,
    Stream,
    Subscription,
    Task,
    TaskCount,
    Worker,
)
from swarmboard.swarm.swarm import Swarm

__all__ = [
    "AsyncBoard",
    "AsyncHeldLock",
    "AsyncStep",
    "AsyncTransaction",
    "AsyncWatch",
    "Attempt",
    "Board",
    "BoardInfo",
    "Cause",
    "Compacted",
    "Compaction",
    "Conflict",
    "Denied",
    "Document",
    "Entries",
    "Entry",
    "Error",
    "Event",
    "HeldLock",
    "Invalid",
    "Item",
    "LeaseLost",
    "Link",
    "Lock",
    "Locked",
    "MissingExtra",
    "NotFound",
    "Origin",
    "OutcomeUnknown",
    "OverBudget",
    "Question",
    "Retention",
    "Rewound",
    "Status",
    "Step",
    "Stream",
    "Subscription",
    "Suspended",
    "Swarm",
    "Task",
    "TaskCount",
    "TaskFailed",
    "Transaction",
    "Unavailable",
    "Watch",
    "Worker",
    "connect",
    "connect_async",
]
