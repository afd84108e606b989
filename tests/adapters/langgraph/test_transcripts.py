"""LangGraph's rules for transcript writes, with its in-memory saver as the judge."""

import random

import pytest
from langgraph.checkpoint.base import TranscriptConflictError, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from swarmboard.adapters.langgraph import BoardSaver
from tests.adapters.langgraph.graphs import padded, thread


def outcome(call, *args, **options):
    try:
        return call(*args, **options)
    except TranscriptConflictError:
        return "conflict"
    except ValueError:
        return "refused"


def random_write(rng, parent):
    """Usually one that follows the rules, from the pointer `parent`."""
    name, base, fork = parent.transcript_id, parent.head, (None, None)
    if rng.random() < 0.3:
        name, base = f"fork {rng.random()}", rng.randint(0, parent.head)
        fork = (parent.transcript_id, base)
    if rng.random() < 0.1:
        base += rng.choice([-1, 1])
    if rng.random() < 0.1:
        fork = rng.choice([("unknown", 0), (parent.transcript_id, None), (None, None)])
    head = base + rng.choice([0, 1, 2, 20])
    entries = [
        _TranscriptEntry(seq, f"id {rng.random()}", padded(rng.random()))
        for seq in range(base + 1, head + 1)
    ]
    if entries and rng.random() < 0.1:
        entries[-1] = rng.choice([entries[-1]._replace(seq=0), entries[-1]._replace(message_id="")])
    return _TranscriptWrite(name, base, head, entries, *fork)


@pytest.mark.parametrize("seed", range(2))
def test_accepts_refuses_and_reads_as_the_in_memory_saver_does(memory_board, seed):
    rng = random.Random(seed)
    savers = [BoardSaver(memory_board), InMemorySaver()]
    saved = [(thread(checkpoint_ns=""), _TranscriptRef("first", 0))]
    puts, outcomes = [], set()
    for _ in range(150):
        config, parent = rng.choice(saved[-3:])
        write, checkpoint = random_write(rng, parent), empty_checkpoint()
        if puts and rng.random() < 0.15:  # a replay, faithful or not
            config, checkpoint, write = rng.choice(puts)
            renamed = [entry._replace(message_id="other") for entry in write.entries]
            write = rng.choice([write, write._replace(entries=renamed), _TranscriptRef("other", 0)])
        checkpoint = checkpoint | {
            "channel_values": {"m": write},
            "channel_versions": {"m": rng.random()},
        }
        changed = checkpoint["channel_versions"] if rng.random() < 0.9 else {}

        ours, theirs = (outcome(saver.put, config, checkpoint, {}, changed) for saver in savers)

        assert ours == theirs
        outcomes.add(ours if isinstance(ours, str) else "saved")
        if changed and not isinstance(ours, str):
            saved.append((ours, _TranscriptRef(write.transcript_id, write.head)))
            puts.append((config, checkpoint, write))
        name, head = rng.choice(saved[1:] or [(None, ("none", 1))])[1]
        ref = _TranscriptRef(name, head + rng.choice([0, 0, 1]))
        ours, theirs = (outcome(saver.get_transcript, config=config, ref=ref) for saver in savers)
        assert ours == theirs

    assert outcomes == {"saved", "refused", "conflict"}
