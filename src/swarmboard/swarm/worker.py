"""One process of a supervised swarm."""

import importlib
import logging
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from swarmboard.client.connecting import connect
from swarmboard.model.errors import Error, Invalid
from swarmboard.swarm.logs import log_to_standard_error
from swarmboard.swarm.swarm import Swarm

#: After the grace period, a worker has this long to free its tasks and exit.
EXIT_SECONDS = 3.0

logger = logging.getLogger("swarmboard")


@dataclass(frozen=True)
class Orders:
    #: `module:attribute` or `file.py:attribute`.
    target: str
    url: str
    board: str
    #: Replaces the swarm's own.
    grace: float | None


@dataclass(frozen=True)
class Ready:
    grace: float
    kinds: list[str]


def work(orders: Orders, supervisor: Connection) -> None:
    """Send `Ready` or the reason why not, then serve until the supervisor sends a grace period."""
    # Ctrl-C reaches the whole process group. The supervisor says what it means.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    loaded: list[Swarm] = []
    threading.Thread(target=_obey, args=(supervisor, loaded), daemon=True).start()
    try:
        swarm = load_swarm(orders.target)
        board = connect(orders.url, board=orders.board)
    except (Exception, SystemExit) as error:
        supervisor.send(_explained(error, orders.target))
        _exit_within(EXIT_SECONDS)
        sys.exit(1)
    # After the import, so that the program's own set-up of logging wins.
    log_to_standard_error()
    if orders.grace is not None:
        swarm.grace = orders.grace
    loaded.append(swarm)
    try:
        supervisor.send(Ready(swarm.grace, list(swarm._handlers)))
        with board:
            swarm.run(board)
    except Error as error:
        logger.error("%s", error)
        sys.exit(1)
    finally:
        _exit_within(EXIT_SECONDS)


def load_swarm(target: str) -> Swarm:
    source, _, name = target.rpartition(":")
    if not name.isidentifier() or not source:
        source, name = target, "swarm"
    namespace = _namespace(source)
    swarm = namespace.get(name)
    if not isinstance(swarm, Swarm):
        found = f"is a {type(swarm).__name__}, not a Swarm" if name in namespace else "is missing"
        swarms = [f"{source}:{key}" for key, value in namespace.items() if isinstance(value, Swarm)]
        hint = f" Try {' or '.join(swarms)}." if swarms else ""
        raise Invalid(f"In {source}, {name!r} {found}.{hint}")
    swarm._check_handlers()
    return swarm


def _namespace(source: str) -> dict[str, Any]:
    folder, module = Path.cwd(), source
    if source.endswith(".py"):
        file = Path(source).absolute()
        if not file.is_file():
            raise Invalid(f"There is no file {source}.")
        folder, module = file.parent, file.stem
    if not all(module.split(".")):
        raise Invalid(f"{source!r} is not a module or a .py file. Name a swarm as in app:swarm.")
    sys.path.insert(0, str(folder))
    try:
        return vars(importlib.import_module(module))
    except ModuleNotFoundError as error:
        if error.name and f"{module}.".startswith(f"{error.name}."):
            raise Invalid(f"There is no module {module!r} in {folder} or installed.") from None
        raise


def _explained(error: BaseException, target: str) -> str:
    """Our own errors as they are, and the program's with the part of the traceback that is its."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.name == "<module>"]
    if isinstance(error, Error) and not theirs:
        return str(error)
    start = frames.index(theirs[0]) if theirs else len(frames)
    shown = [frame for frame in frames[start:] if not frame.filename.startswith("<frozen ")]
    lines = [*traceback.format_list(shown), *traceback.format_exception_only(error)]
    return f"{target} could not be loaded.\n{''.join(lines).rstrip()}"


def _obey(supervisor: Connection, loaded: list[Swarm]) -> None:
    """Stop when told to, and at once if the supervisor is gone."""
    with suppress(EOFError, OSError):
        while True:
            _stop(loaded, supervisor.recv())
    _stop(loaded, 0)


def _stop(loaded: list[Swarm], grace: float) -> None:
    if not loaded:
        os._exit(0)
    (swarm,) = loaded
    swarm.stop(grace)
    _exit_within(grace + EXIT_SECONDS)


def _exit_within(seconds: float) -> None:
    """Python would wait for ever for a thread that a handler has left hanging."""
    timer = threading.Timer(seconds, os._exit, [1])
    timer.daemon = True
    timer.start()
