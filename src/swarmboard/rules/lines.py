"""First-in, first-out lines of task ids, at a constant cost per change."""

from swarmboard.model.paths import owned
from swarmboard.model.values import dumps
from swarmboard.rules.draft import Draft


class Line:
    """A head record with the first and last place, and a record per place. Empty, it has none."""

    def __init__(self, draft: Draft, space: str, name: str) -> None:
        self._draft, self._space, self._name = draft, space, name
        head = draft.get(space, owned(name))
        self.first: int = head.data[0] if head else 1
        self.last: int = head.data[1] if head else 0

    def __bool__(self) -> bool:
        return self.first <= self.last

    def at(self, place: int) -> str:
        record = self._draft.get(self._space, owned(self._name, place))
        # Absent only beside a stale head, which the guards then refuse.
        return record.data if record else ""

    def push(self, task_id: str) -> int:
        """Join at the back. Returns the place."""
        self.last += 1
        self._draft.put_quietly(self._space, owned(self._name, self.last), dumps(task_id))
        self._save()
        return self.last

    def pop(self) -> None:
        self._draft.erase(self._space, owned(self._name, self.first))
        self.first += 1
        self._save()

    def _save(self) -> None:
        if self:
            self._draft.put_quietly(self._space, owned(self._name), dumps([self.first, self.last]))
        else:
            self._draft.erase(self._space, owned(self._name))
