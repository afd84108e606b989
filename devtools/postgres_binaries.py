"""Where PostgreSQL's server programs are, and the environment that they run in."""

import functools
import os
from pathlib import Path

from devtools import programs


@functools.cache
def binaries() -> Path:
    """The folder that holds `initdb`, `pg_ctl` and `postgres`."""
    return programs.get(programs.POSTGRES).parent


def environment() -> dict[str, str]:
    """No `PG*` settings, and no locale that the machine may lack."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return variables | {"LC_ALL": "C"}
