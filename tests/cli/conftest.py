import json
import os

import pytest
from click.testing import CliRunner

from swarmboard.cli import main


class Shell:
    """Runs commands in this process. The fixture's board is the one that they open."""

    def __init__(self, url):
        self.url = url

    def __call__(self, *arguments, stdin=None, code=0):
        before = dict(os.environ)
        try:
            words = [str(argument) for argument in arguments]
            result = CliRunner().invoke(main, ["--url", self.url, *words], input=stdin)
        finally:
            os.environ.clear()
            os.environ.update(before)
        assert result.exit_code == code, (result.output, result.exception)
        return result.stderr if code else result.stdout.removesuffix("\n")

    def json(self, *arguments, **options):
        return json.loads(self("--json", *arguments, **options))


@pytest.fixture
def shell(url):
    return Shell(url)


@pytest.fixture
def local(sqlite_url):
    """For what does not depend on the database."""
    return Shell(sqlite_url)
