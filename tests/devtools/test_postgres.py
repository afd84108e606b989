import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from devtools.postgres import Cluster, ReusedDatabase, temporary_database

OWNER = """
from devtools.postgres import Cluster
with Cluster() as cluster:
    print(cluster.url, cluster.data_dir, flush=True)
    input()
"""


def run_sql(url, statement):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def test_a_cluster_recovers_from_a_crash_with_its_new_settings():
    with Cluster() as cluster:
        url = cluster.create_database()
        run_sql(url, "CREATE TABLE kept AS SELECT 7 AS number")
        cluster.crash()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(url)
        cluster.settings["commit_delay"] = 5
        cluster.restart()
        assert run_sql(url, "SHOW commit_delay") == "5"
        with temporary_database(cluster.url, copy_of=url) as copy:
            assert run_sql(copy, "SELECT number FROM kept") == 7
    assert not cluster.data_dir.exists()


def test_a_cluster_ends_when_its_owner_is_killed(pytestconfig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], cwd=pytestconfig.rootpath, **pipes
    ) as owner:
        url, data_dir = owner.stdout.readline().strip().split(maxsplit=1)
        assert run_sql(url, "SELECT 1") == 1
        owner.kill()
    while Path(data_dir).exists():
        time.sleep(0.02)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)


def test_the_shared_server_gives_each_test_an_empty_database(postgres_url):
    assert run_sql(postgres_url, "SELECT count(*) FROM pg_stat_user_tables") == 0


def test_a_reused_database_is_empty_and_out_of_its_last_users_reach(postgres_server):
    with closing(ReusedDatabase(postgres_server)) as database:
        with database.lend() as first:
            run_sql(first, "CREATE SCHEMA swarmboard CREATE TABLE left_behind ()")
            straggler = psycopg.connect(first)
        with database.lend() as second, closing(straggler):
            assert run_sql(second, "SELECT count(*) FROM pg_stat_user_tables") == 0
            with pytest.raises(psycopg.OperationalError):
                straggler.execute("SELECT 1")
            with pytest.raises(psycopg.OperationalError):
                psycopg.connect(first)
