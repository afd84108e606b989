"""Translates the shared SQL (see `store.base`) for SQLite."""

import re
from functools import lru_cache

CLOCK = "CAST(unixepoch('subsec') * 1000 + 0.5 AS INTEGER) * 1000"
BOARD_TIME = f"CASE WHEN manual_clock THEN time ELSE max(time, {CLOCK}) END"


@lru_cache(maxsize=512)
def translate(sql: str) -> str:
    sql = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", sql)
    sql = re.sub(r"\$(\d+)", r"?\1", sql)
    sql = sql.replace("greatest(", "max(").replace("least(", "min(")
    return sql.replace("swarmboard.", "swarmboard_")
