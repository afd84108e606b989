from contextlib import contextmanager

import msgspec
import pytest

import swarmboard
from benchmarks.interfaces import direct
from benchmarks.interfaces.timing import COMMITS, KEY, latency
from benchmarks.model import Run


@pytest.fixture
def run(tmp_path):
    return Run(str(tmp_path / "bench.db"), tmp_path, scale=0.001)


@pytest.mark.parametrize("operation", COMMITS)
def test_a_call_that_does_nothing_gives_no_figure(run, monkeypatch, operation):
    @contextmanager
    def idle(url, key):
        with direct.sync(url, key) as calls:
            yield calls | {operation: lambda *_: None}

    monkeypatch.setattr(direct, "idle", idle, raising=False)
    with pytest.raises(AssertionError, match="expected"):
        latency(run, "direct:idle", operation, 200)


def test_a_merged_entry_keeps_the_size_of_its_row(run):
    latency(run, "direct:sync", "merge", 10_000)
    with swarmboard.connect(run.url) as board:
        assert len(msgspec.json.encode(board.get(KEY).value)) == pytest.approx(10_000, abs=5)
