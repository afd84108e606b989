"""The `status` command."""

from collections import defaultdict

from swarmboard.cli.options import board_command
from swarmboard.cli.terminal import show_table, show_value, wants_json, write_line
from swarmboard.client.sync.board import Board
from swarmboard.model.printing import printable
from swarmboard.model.results import Status


@board_command()
def status(board: Board) -> None:
    """Sum the board up: tasks, workers, and what needs attention."""
    revision, workers = board.revision(), board.workers()
    locks, questions = board.locks(), board.questions()
    counts: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for found in board.task_counts():
        counts[found.kind][found.status.value] = found.count
    served = {kind for worker in workers for kind in worker.kinds}
    unserved = sorted(
        kind for kind in counts if Status.PENDING in counts[kind] and kind not in served
    )
    if wants_json():
        summary = {"board": board.name, "revision": revision, "tasks": counts, "unserved": unserved}
        show_value({**summary, "workers": workers, "locks": locks, "questions": questions})
        return
    write_line(printable(f"Board {board.name!r} is at revision {revision}."))
    write_line(f"Workers: {len(workers)}. Locks: {len(locks)}. Questions: {len(questions)}.")
    if counts:
        write_line("")
        show_table(
            ["kind", *(each.lower() for each in Status)],
            (
                [printable(kind), *(str(counts[kind].get(s, 0)) for s in Status)]
                for kind in sorted(counts)
            ),
        )
    if unserved:
        write_line(printable(f"No running worker serves: {', '.join(unserved)}"))
