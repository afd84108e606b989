import psycopg
from psycopg import sql

import swarmboard


def test_reads_start_no_parallel_workers_whatever_the_database_prefers(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        setting = sql.SQL("ALTER DATABASE {} SET max_parallel_workers_per_gather = 4")
        admin.execute(setting.format(sql.Identifier(admin.info.dbname)))
    with swarmboard.connect(postgres_url) as board:
        rows = board._backend.reader().rows(
            "SELECT current_setting('max_parallel_workers_per_gather')"
        )
    assert rows == [("0",)]
