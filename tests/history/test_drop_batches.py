import pytest

import swarmboard
from swarmboard.engine.history import batches


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_a_drop_in_many_batches_leaves_only_the_rows_of_other_boards(url, board, monkeypatch):
    monkeypatch.setattr(batches, "ROWS", 3)
    board.put("kept", 1, version=0)
    with swarmboard.connect(url, board="doomed") as doomed:
        with doomed.transaction() as tx:
            for name in ("a", "B", "é", "z", "_", "10", "9"):
                tx.put(name, 1)
                tx.append(name, [1, 2])
                tx.post("job", id=name)
        doomed.drop()
    reader = board._backend.reader()
    for table in ("records", "task_rows", "log"):
        assert reader.rows(f"SELECT board FROM swarmboard.{table} WHERE board <> $1") == []
    assert board.document() == {"kept": 1}
