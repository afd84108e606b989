# Generated from ../aio/history.py by `python -m devtools.generate_sync`. Do not edit.
"""A board's history."""

from swarmboard.client.handle import Handle


class HistoryMethods(Handle):
    pass
