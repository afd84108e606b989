"""Input at and past each limit, in a process whose memory and processor time are capped."""

import itertools
import os
import resource

import pytest

import swarmboard
from tests.support.processes import Child

MIB = 2**20
# Far more than the work needs, and far less than input without an end would take.
CAPS = {resource.RLIMIT_DATA: 1500 * MIB, resource.RLIMIT_CPU: 60}

pytestmark = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


def capped(parent, function, url):
    for limit, cap in CAPS.items():
        resource.setrlimit(limit, (cap, cap))
    with swarmboard.connect(url, timeout=100) as board:
        function(board)


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


def at_the_limits(board):
    # Random, so that PostgreSQL cannot compress it to fit an index.
    name = os.urandom(512).hex()
    longest = board.as_agent(name)
    longest.subscribe(name, name, name=name)
    longest.put(name, nested(200), version=0, reason="r" * 4096)
    longest.append(name, [nested(200)])
    longest.post(name, nested(200), id=name, serial=name, locks=[name], priority=1)
    longest.post(name, id=name[::-1], depends_on=[name])
    with longest.claim(name) as step:
        step.once(name, lambda: nested(200))
    assert board.get(name).value == board.task(name).context == nested(200)

    board.lock([f"lock/{number}" for number in range(1000)]).release()
    assert board.append("many", range(100_000)) == 100_000
    largest = "x" * (16 * MIB - 2)
    assert board.append("large", [largest] * 4) == 4
    assert board.read("large", last=1)[0].value == largest


def past_the_limits(board):
    entry = board.put("entry", ["x" * 1000], version=0)
    doubling = [{"op": "copy", "from": "", "path": "/-"}] * 100
    laughs, itself = ["ha"], []
    for _ in range(100):
        laughs = [laughs, laughs]
    itself.append(itself)
    largest = "x" * (16 * MIB - 2)

    def put(value, key="key", **options):
        return lambda: board.put(key, value, version=0, **options)

    def fill_a_transaction():
        with board.transaction() as tx:
            for number in itertools.count():
                tx.put(f"key/{number}", largest)

    refused = {
        "key": put(1, "k" * 1025),
        "key in bytes": put(1, "é" * 513),
        "reason": put(1, reason="r" * 4097),
        "ttl": put(1, ttl=float("inf")),
        "size": put(largest + "x"),
        "size once escaped": put("\0" * (3 * MIB)),
        "depth": put(nested(201)),
        "great depth": put(nested(100_000)),
        "shared parts": put(laughs),
        "cycle": put(itself),
        "integer": put(1 << 10**7),
        "version": lambda: board.put("key", 1, version=2**64),
        "id": lambda: board.post("job", id="i" * 1025),
        "priority": lambda: board.post("job", priority=2**40),
        "changes": lambda: board.append("stream", range(100_001)),
        "bytes": lambda: board.append("stream", [largest] * 4 + [0]),
        "endless items": lambda: board.append("stream", itertools.count()),
        "endless large items": lambda: board.append("stream", itertools.repeat(largest)),
        "endless tasks": lambda: board.post_many("job", itertools.repeat(None)),
        "endless transaction": fill_a_transaction,
        "lock paths": lambda: board.lock([f"lock/{number}" for number in range(1001)]),
        "growing patch": lambda: board.patch("entry", doubling, version=entry.version),
    }
    for name, call in refused.items():
        with pytest.raises(swarmboard.Invalid) as raised:
            call()
        assert len(str(raised.value)) < 1000, name
    assert board.revision() == entry.version


@pytest.mark.parametrize("function", [at_the_limits, past_the_limits])
def test_input_is_kept_up_to_each_limit_and_refused_past_it(url, function):
    with Child(capped, function, url) as child:
        child.result()
