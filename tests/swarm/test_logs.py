import logging

from swarmboard.swarm.logs import log_to_standard_error


def test_a_logged_error_cannot_steer_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    log_to_standard_error()
    logging.getLogger("swarmboard").error("It failed.", exc_info=ValueError("\x1b]0;title\x07"))
    assert capsys.readouterr().err.endswith("It failed.\nValueError: \\x1b]0;title\\x07\n")
