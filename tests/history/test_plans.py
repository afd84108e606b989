import psycopg

import swarmboard
from tests.support.waiting import wait_until

ROWS = 300
SESSIONS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'"""
ROWS_READ = """SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
    + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)"""


def test_upkeep_reads_each_row_a_few_times_even_with_statistics_of_an_empty_board(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        with swarmboard.connect(postgres_url) as board:
            board.put("first", 1, version=0)
        admin.execute("VACUUM ANALYZE")
        with swarmboard.connect(postgres_url) as board:
            board.post("work", id="root")
            board.claim("work").board.post_many("work", range(ROWS))
            board.cancel("root", descendants=True)
            board.append("chat", range(ROWS))
            board.truncate("chat", 1, length=ROWS)
            board.append("chat", range(ROWS))
            board.fork("copy").close()
            board.purge("chat", after=0)
            assert board.compact(board.revision()).tasks == ROWS + 1
        # A session reports its counts as it ends.
        wait_until(lambda: admin.execute(SESSIONS).fetchone() == (1,))
        assert ROWS < admin.execute(ROWS_READ).fetchone()[0] < 60 * ROWS
