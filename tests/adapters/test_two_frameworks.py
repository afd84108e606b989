import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "two_frameworks.py"


def test_agents_of_two_frameworks_settle_a_note_on_one_board(url, board, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [str(EXAMPLE), url])

    runpy.run_path(str(EXAMPLE), run_name="__main__")

    note = "New: invoices round once, after tax. Run `migrate` to upgrade."
    [task] = board.tasks()
    assert f"Published: {note}" in capsys.readouterr().out
    assert board.get(f"published/{task.id}").value == task.result == note
    streams = [stream.name for stream in board.streams()]
    assert {name: [item.agent for item in board.read(name)] for name in streams} == {
        f"openai-agents/{task.id}": ["writer"] * 4,
        f"adk/releases/users/writer/sessions/{task.id}": ["reviewer"] * 4,
    }
