"""A typed program works on every database. `mypy` checks it along with the source."""

import asyncio

from tests.typed import program


def test_a_typed_program_runs(url):
    program.write(url)
    asyncio.run(program.read(url))
