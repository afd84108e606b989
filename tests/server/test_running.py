"""`swarmboard serve` and `swarmboard token` as processes, with curl as the client."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

import swarmboard
from swarmboard.cli import main
from swarmboard.server import running
from tests.support.servers import TOKEN
from tests.support.waiting import PATIENCE

WORKER = Path(__file__).parents[2] / "examples/curl_worker.sh"
# Importing the MCP library would take most of each test's time.
WITHOUT_MCP = "import sys; sys.modules['mcp'] = None; from swarmboard.cli import main; main()"


@contextmanager
def server(database, *options, **environment):
    command = [sys.executable, "-c", WITHOUT_MCP, "serve", "--url", database, "--port", "0"]
    with subprocess.Popen(
        [*command, *options],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            process.said = process.stdout.readline()
            while "Dashboard" not in process.said and (line := process.stdout.readline()):
                process.said += line
            process.address = re.search(r"https?://127\.0\.0\.1:\d+", process.said)[0]
            yield process
        finally:
            process.kill()


def test_a_new_token_is_printed_once_and_a_stop_ends_the_watches(sqlite_url):
    with server(sqlite_url) as process, httpx.Client(trust_env=False, timeout=PATIENCE) as browser:
        token = re.search(r"Token: +(\S+)", process.said)[1]
        assert browser.get(re.search(r"Dashboard: (\S+)", process.said)[1]).status_code == 303
        with browser.stream("GET", f"{process.address}/v1/watch?token={token}") as watch:
            process.send_signal(signal.SIGTERM)
            assert b"error" not in watch.read()
        assert process.communicate(timeout=PATIENCE)[0] == ""


def test_a_receipt_survives_a_kill_and_a_given_token_stays_out_of_the_output(sqlite_url):
    headers = {"Authorization": f"Bearer {TOKEN}", "Idempotency-Key": "k"}
    spend = {"key": "usd", "amount": 1}
    for _ in range(2):
        with server(sqlite_url, SWARMBOARD_TOKEN=TOKEN) as process:
            url = f"{process.address}/v1/spend"
            reply = httpx.post(url, json=spend, headers=headers, trust_env=False, timeout=PATIENCE)
            assert reply.json()["total"] == 1 and TOKEN not in process.said


def test_https_needs_a_certificate_that_the_client_trusts(sqlite_url, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *make.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    options = ("--certificate", certificate, "--key", key)
    with server(sqlite_url, *options, SWARMBOARD_TOKEN=TOKEN) as process:
        with pytest.raises(swarmboard.Unavailable, match="certificate"):
            swarmboard.connect(process.address, token=TOKEN, timeout=PATIENCE)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with swarmboard.connect(process.address, token=TOKEN) as board:
            board.post("code", id="t", delay=0.05)
            assert board.claim(wait=PATIENCE).task.id == "t"


def test_a_port_in_use_is_named(sqlite_url):
    with running.listen("127.0.0.1", 0) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(main, ["serve", "--url", sqlite_url, "--port", port])
    assert (result.exit_code, f"port {port}" in result.stderr) == (11, True)


def test_a_worker_of_curl_alone_drains_its_kind_under_a_token_from_the_shell(served):
    def token(*arguments):
        result = CliRunner().invoke(main, ["token", *arguments, "--url", served.database])
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    secret = token("create", "greeter", "--kind", "greet", "--path", "greetings")
    served.board.post_many("greet", [{}] * 3, ids=["plain", 'a "b" & c?', "é/#"])
    served.board.post("other")
    environment = {"SWARMBOARD_URL": served.address, "SWARMBOARD_TOKEN": secret, "WAIT": "0"}
    environment |= {"PATH": os.environ["PATH"]}
    subprocess.run(["sh", WORKER], env=environment, check=True, timeout=PATIENCE)
    done = served.board.tasks(status="COMPLETED")
    assert [(task.agent, task.result) for task in done] == [("greeter", "hello")] * 3
    assert served.board.length("greetings") == 3

    (listed,) = json.loads(token("list", "--json"))
    assert token("list").startswith(f'{listed["id"]}\tgreeter\twrite\t["greetings"]\t["greet"]')
    token("revoke", listed["id"])
    assert subprocess.run(["sh", WORKER], env=environment, capture_output=True).returncode
