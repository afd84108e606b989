"""How much room a board takes."""

import swarmboard


def test_a_conversation_of_1000_turns_takes_room_in_proportion():
    message = {"role": "user", "content": "x" * 500}
    with swarmboard.connect(":memory:") as board:
        connection = board._backend.store._writer.connection
        pages = [connection.pragma("page_count")]
        for _ in range(2):
            for _ in range(500):
                board.append("conversation", [message, message])
            pages.append(connection.pragma("page_count"))
        assert pages[2] - pages[1] < 1.2 * (pages[1] - pages[0])
        assert pages[2] * connection.pragma("page_size") < 2 * 2000 * len(message["content"])
