"""The examples, with the real `openai` client and canned replies on loopback."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import swarmboard
from swarmboard.testing import Clock

EXAMPLES = Path(__file__).parents[2] / "examples"
TOKENS_PER_CALL = 100


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = "\n".join(message["content"] for message in request["messages"])
        self.server.prompts.append(prompt)
        text = self.server.reply(prompt)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        body = json.dumps({"choices": [choice], "usage": {"total_tokens": TOKENS_PER_CALL}})
        self.send_response(400 if text is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model(monkeypatch):
    """Set `model.reply(prompt)`. It gives the text, or None for a refusal."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.prompts = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def run(url, monkeypatch, capsys):
    def run(example, *arguments):
        monkeypatch.setenv("SWARMBOARD_URL", url)
        monkeypatch.setattr("sys.argv", [example, *arguments])
        runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def no_backoff(monkeypatch):
    """Give the example's own connection a test clock."""
    connect = swarmboard.connect

    def connect_with_clock(*arguments, **options):
        board = connect(*arguments, **options)
        Clock(board)
        return board

    monkeypatch.setattr(swarmboard, "connect", connect_with_clock)


def team(prompt):
    if "architect" in prompt:
        return "Lower-case it too." if "capitals" in prompt else "Join the words."
    if "coder" in prompt:
        return "slug = join(lower(title))" if "Lower" in prompt else "slug = join(title)"
    return "PASS" if "lower" in prompt else "It keeps capitals."


def test_the_team_iterates_waits_for_approval_and_pays_once(url, model, run, monkeypatch):
    def walk_away(prompt):
        raise EOFError

    model.reply = team
    monkeypatch.setattr("builtins.input", walk_away)
    with pytest.raises(EOFError):
        run("software_team.py", "slugify", "Make a slug")

    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    output = run("software_team.py", "slugify", "Make a slug")

    assert "slugify is released. Tokens used: 600 of" in output
    assert len(model.prompts) == 6
    with swarmboard.connect(url, board="software-team") as board:
        assert board.get("releases/slugify").value == "slug = join(lower(title))"


def test_the_budget_ends_a_team_that_goes_nowhere(model, run, monkeypatch):
    model.reply = lambda prompt: f"Take {len(model.prompts)}"
    monkeypatch.setenv("TOKEN_BUDGET", "2000")
    output = run("software_team.py", "slugify", "Make a slug")
    assert "OverBudget" in output
    assert f"is not released. Tokens used: {len(model.prompts) * TOKENS_PER_CALL} of" in output
    assert 6 < len(model.prompts) <= 20


@pytest.mark.usefixtures("no_backoff")
def test_research_outlasts_a_bad_plan_and_a_failed_question_and_pays_once(model, run):
    plans = iter(["I cannot say.", "Here you go:\n1. Rain?\n2. **Drains?**\n3. Tides?\n4. Snow?"])

    def reply(prompt):
        if prompt.startswith("List"):
            return next(plans)
        if prompt.startswith("Answer"):
            return None if "Tides" in prompt else f"Yes: {prompt.split()[-1][:-1]}."
        return f"In short: {' '.join(prompt.splitlines()[:2])}"

    model.reply = reply
    output = run("research.py", "Floods")
    assert output.endswith("Summary\nIn short: Yes: Rain. Yes: Drains.\n")
    paid = len(model.prompts)
    assert run("research.py", "Floods") == output
    assert len(model.prompts) == paid
