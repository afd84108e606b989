"""What every board object is: a backend, and who is calling."""

from swarmboard.client.tracing import traced
from swarmboard.engine.backend import Backend
from swarmboard.rules.command import Caller


class Handle:
    def __init__(self, backend: Backend, caller: Caller, *, owns_backend: bool = False) -> None:
        self._backend, self._caller, self._owns_backend = backend, caller, owns_backend

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} as {self.agent!r}>"

    @property
    def name(self) -> str:
        """The board's name in its database."""
        return self._backend.board_name

    @property
    def agent(self) -> str:
        """The name under which the log shows this handle's writes."""
        return self._caller.agent

    @property
    def _by(self) -> Caller:
        return traced(self._caller)
