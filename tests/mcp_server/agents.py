"""The official client, as a model uses it."""

import json
from contextlib import asynccontextmanager

from mcp import Client

from swarmboard.server.mcp import local_server

#: No reply is longer, whatever the board holds.
LONGEST_REPLY = 24_000


class Agent:
    """`await agent.get(key=...)` calls a tool that must succeed, and gives its reply."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, tool):
        async def succeeding(**arguments):
            reply = await self.call(tool, **arguments)
            assert "error" not in reply, reply
            return reply

        return succeeding

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (content,) = result.content
        assert len(content.text.encode()) <= LONGEST_REPLY
        reply = json.loads(content.text)
        assert result.is_error == ("error" in reply)
        return reply

    async def refused(self, code, tool, **arguments):
        reply = await self.call(tool, **arguments)
        assert reply.get("error") == code, reply
        assert reply["next"]
        return reply

    async def whole(self, part):
        """A cut value, put together."""
        text = part["json"]
        while "more" in part:
            part = await self.get(more=part["more"])
            text += part["json"]
        return json.loads(text)


@asynccontextmanager
async def connected(server, **options):
    async with Client(server, **options) as client:
        yield Agent(client)


def in_process(url, name="ada"):
    return connected(local_server(url, agent=name))
