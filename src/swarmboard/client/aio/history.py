"""A board's history."""

from swarmboard.client.handle import Handle


class AsyncHistoryMethods(Handle):
    pass
