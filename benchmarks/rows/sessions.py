"""Adding to a conversation, through each framework's own interface for sessions."""

from benchmarks.model import Comparison, Side

# The frameworks take seconds to import, so only the process that runs a side does.
OPENAI_AGENTS = "benchmarks.sessions_openai_agents"
ADK = "benchmarks.sessions_adk"
APPENDS = 1_000


def _row(name, work, module, database, peers, **target) -> Comparison:
    return Comparison(
        name=name,
        work=work,
        database=database,
        ours=Side("Swarmboard", f"{module}:on_board", count=APPENDS),
        peers=[Side(label, f"{module}:{side}", count=APPENDS) for label, side in peers.items()],
        **target,
    )


ITEM = ("append-item", "Append one item, OpenAI Agents", OPENAI_AGENTS)
EVENT = ("append-event", "Append one event, ADK", ADK)

ROWS = [
    _row(*ITEM, "postgres", {"SQLAlchemySession": "on_sqlalchemy"}, floor=1.5, goal=5),
    _row(*ITEM, "sqlite", {"SQLiteSession": "on_sqlite"}, floor=1.5, goal=2),
    _row(*EVENT, "postgres", {"DatabaseSessionService": "on_sqlalchemy"}, floor=2, goal=5),
    _row(*EVENT, "sqlite", {"SqliteSessionService": "on_sqlite"}, floor=2, goal=5),
]
