"""A short seeded run of the harness. `scripts/soak` makes the long one."""

from devtools.pgbouncer import pgbouncer
from faults import targets
from faults.rounds import Round


def check_holds(target, faults=None):
    round = Round(target, seed=1)
    report = round.run(faults or round.every_fault(), gap=60)
    assert not report.violations, f"The history is in {report.folder}"
    assert report.verdicts["landed"] and report.verdicts["refused"]


def test_the_guarantees_hold_on_sqlite():
    with targets.sqlite() as target:
        check_holds(target)


def test_the_guarantees_hold_on_postgres(cluster):
    with targets.on_cluster("postgres", cluster) as target:
        check_holds(target)


def test_the_guarantees_hold_behind_pgbouncer(cluster):
    with pgbouncer(cluster) as port, targets.on_cluster("pgbouncer", cluster, port) as target:
        check_holds(target, ["cut after commit", "server crash", "hang before commit"])


def test_the_guarantees_hold_over_http(cluster):
    with targets.served_from(cluster) as target:
        check_holds(target, ["cut after commit", "HTTP server killed", "calls interrupted"])


def test_the_guarantees_hold_when_a_synchronous_standby_is_promoted():
    with targets.replicated() as target:
        check_holds(target, ["failover"])
