"""A long LangGraph conversation: `BoardSaver` beside LangGraph's own savers."""

from benchmarks.model import Comparison, Side

STEPS = "A graph adding a 1 KB message in each of 1,000 steps"
TURNS = "A graph run 200 times, adding two 1 KB messages in each"
SAVERS = {"sqlite": "SqliteSaver", "postgres": "PostgresSaver"}


def row(database: str, name: str, function: str, **details) -> Comparison:
    function = f"benchmarks.langgraph_chat:{function}"
    peers = [Side(SAVERS[database], function, official=True)]
    if database == "postgres" and name != "storage":
        peers.append(Side("PostgresSaver, pipeline", function, official=True, pipeline=True))
    return Comparison(
        name=f"langgraph-{name}",
        database=database,
        ours=Side("BoardSaver", function),
        peers=peers,
        **details,
    )


ROWS = [
    row("sqlite", "time", "seconds", work=f"{STEPS}: time", unit="s", floor=1.3, goal=2),
    row("postgres", "time", "seconds", work=f"{STEPS}: time", unit="s", floor=2, goal=5),
    *(
        row(
            database,
            "storage",
            "megabytes",
            work=f"{STEPS}: storage",
            unit="MB",
            floor=40,
            goal=100,
        )
        for database in SAVERS
    ),
    *(row(database, "turns", "seconds_in_turns", work=TURNS, unit="s") for database in SAVERS),
]
