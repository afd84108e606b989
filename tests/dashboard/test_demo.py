import os
import signal
import subprocess
import sys

from playwright.sync_api import expect

from tests.support.waiting import wait_until


def test_the_demo_opens_a_browser_on_its_swarm_and_serves_until_interrupted(tmp_path, page):
    (tmp_path / "module.py").write_text("x = 1\n")
    opened, opener = tmp_path / "opened", tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\nprintf %s "$1" > "{opened}"\n')
    opener.chmod(0o700)
    command = [sys.executable, "-m", "swarmboard", "demo", tmp_path, "--ui", "--pace", "0"]
    environment = os.environ | {"BROWSER": str(opener)}
    with subprocess.Popen(
        [*command, "--workers", "2"],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        # A shell that runs the tests in the background has them ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        try:
            page.goto(wait_until(lambda: opened.exists() and opened.read_text()))
            expect(page.locator(".totals")).to_contain_text("Completed2")
            assert any("until Ctrl-C" in line for line in demo.stdout)
            demo.send_signal(signal.SIGINT)
            assert demo.wait() == 0
        finally:
            demo.kill()
