import os

import pytest

# Without this, the OpenAI Agents SDK uploads a trace of each run if it finds a key.
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"


@pytest.fixture
def awkward_names():
    """Names that a careless path would confuse with each other, or refuse."""
    return [
        "a",
        "A",
        "a ",
        "a/",
        "a/b",
        "a%2Fb",
        "a/state/k",
        "state",
        ".",
        "..",
        "%",
        "\x00",
        "\ud800",
    ]
