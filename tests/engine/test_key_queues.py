from swarmboard.engine.key_queues import KeyQueues


def test_idle_queues_are_dropped_and_one_in_use_is_kept():
    queues = KeyQueues()
    with queues.turn("held"):
        held = queues._queues["held"]
        for number in range(5000):
            with queues.turn(str(number)):
                pass
        assert queues._queues["held"] is held
        assert len(queues._queues) < 300
