"""The finished tasks through which `cancel(descendants=True)` still has to find unfinished ones."""

from swarmboard.engine.reader import Reader
from swarmboard.model.results import FINISHED
from swarmboard.model.rows import TaskRow
from swarmboard.model.values import decode
from swarmboard.store.bulk import Given

IS_FINISHED = f"status || '' IN {tuple(sorted(status.value for status in FINISHED))}"


class Lineage:
    def __init__(self, reader: Reader, floor: int) -> None:
        self._reader, self._floor = reader, floor
        #: For the trees of the last call, as a large one spans many.
        self._links: dict[str, set[str]] = {}

    def without_links(self, ids: list[str]) -> list[str]:
        """Leave out the tasks between an unfinished one and an ancestor of it that stays."""
        roots = {
            root for (root,) in self._select("root", ids, "id = given_id AND root || '' <> ''")
        }
        unseen = [root for root in roots if root not in self._links]
        self._links = {root: self._links.get(root, set()) for root in roots}
        if unseen:
            self._find_links(unseen)
        links = set().union(*self._links.values())
        return [task_id for task_id in ids if task_id not in links]

    def _select(self, column: str, ids: list[str], match: str, order: str = "") -> list[tuple[str]]:
        given = Given({"id": str}, [(each,) for each in ids])
        source, params = self._reader.store.bulk.joined(
            given, "task_rows", f"board = $1 AND {match}", order
        )
        return self._reader.rows(f"SELECT DISTINCT {column} FROM {source}", *params)

    def _find_links(self, roots: list[str]) -> None:
        unfinished = self._select(
            "detail", roots, f"root = given_id AND NOT {IS_FINISHED}", "position"
        )
        ancestors: dict[str, TaskRow] = {}
        wanted = {decode(detail).get("parent") for (detail,) in unfinished}
        while ids := [each for each in wanted if each and each not in ancestors]:
            found = self._reader.tasks(ids)
            ancestors.update((task.id, task) for task in found)
            wanted = {task.detail.parent for task in found}
        staying = set()
        for task in sorted(ancestors.values(), key=lambda task: task.position):
            if task.detail.parent in staying and task.root in self._links:
                self._links[task.root].add(task.id)
                staying.add(task.id)
            elif task.status not in FINISHED or task.version >= self._floor:
                staying.add(task.id)
