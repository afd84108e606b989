"""Soak boards in faults, and check every history. Ends with status 1 at the first violation."""

import argparse
import math
import multiprocessing
import secrets
import sys
import time
from collections import Counter
from collections.abc import Iterator

from faults.rounds import Report, Round
from faults.targets import TARGETS

# Each target's weight among the operations and among the faults. The slow ones get fewer of both.
_WEIGHTS = {
    "sqlite": (64, 35),
    "postgres": (25, 36),
    "pgbouncer": (6, 14),
    "failover": (2.5, 5),
    "http": (2.5, 10),
}
_FAULTS_IN_A_ROUND = 28
_LEAST_GAP = 100
_VIOLATIONS_SHOWN = 10


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of: {', '.join(TARGETS)}")
    parser.add_argument("--operations", type=int, default=1_000_000, help="at least, in all")
    parser.add_argument("--faults", type=int, default=500, help="at least, in all")
    parser.add_argument("--seed", default=secrets.token_hex(4))
    options = parser.parse_args()
    names = options.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()!r}")
    if min(options.operations, options.faults) < 1:
        parser.error("--operations and --faults must be at least 1")
    multiprocessing.set_forkserver_preload(["faults.rounds"])

    print(f"Seed {options.seed}")
    print(_row("target", "operations", "faults", "landed", "refused", "unknown", "seconds"))
    began = last = time.monotonic()
    operations, faults, verdicts = 0, Counter(), Counter()
    for name in names:
        goals = [
            math.ceil(goal * _WEIGHTS[name][part] / sum(_WEIGHTS[each][part] for each in names))
            for part, goal in enumerate((options.operations, options.faults))
        ]
        for report in _soak(name, *goals, options.seed):
            now = time.monotonic()
            print(_figures(name, report.operations, report.faults, report.verdicts, now - last))
            if report.violations:
                for guarantee, detail in report.violations[:_VIOLATIONS_SHOWN]:
                    print(f"Violation ({guarantee}): {detail}")
                print(f"{len(report.violations)} violations. The history is in {report.folder}.")
                return 1
            operations, last = operations + report.operations, now
            faults += report.faults
            verdicts += report.verdicts
    print(_figures("all", operations, faults, verdicts, last - began), end="\n\n")
    for fault, count in sorted(faults.items()):
        print(f"{count:>5}  {fault}")
    print("\nNo violations.")
    return 0


def _soak(name: str, operations: int, faults: int, seed: str) -> Iterator[Report]:
    with TARGETS[name]() as target:
        while operations > 0 or faults > 0:
            round = Round(target, f"{seed} {name} {faults}")
            count = min(_FAULTS_IN_A_ROUND, max(faults, 1))
            gap = max(_LEAST_GAP, math.ceil(operations / (max(faults, 1) + 1)))
            report = round.run(round.many_faults(count), gap=gap)
            operations -= report.operations
            faults -= count
            yield report


def _figures(name: str, operations: int, faults: Counter, verdicts: Counter, seconds: float) -> str:
    answers = (verdicts[verdict] for verdict in ("landed", "refused", "unknown"))
    return _row(name, *(f"{n:,.0f}" for n in (operations, faults.total(), *answers, seconds)))


def _row(name: str, *cells: str) -> str:
    return f"{name:<10}" + "".join(f"{cell:>12}" for cell in cells)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
