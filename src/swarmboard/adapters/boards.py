"""The board that an adapter is given."""

from swarmboard import AsyncBoard, Board, Invalid


def check_board(board: Board | AsyncBoard) -> Board | AsyncBoard:
    """Refuse a URL or a file's name, which the frameworks' own stores take in this place."""
    if not isinstance(board, Board | AsyncBoard):
        raise Invalid(
            f"An adapter takes a board, not {type(board).__name__}. "
            "Pass `swarmboard.connect(url)`, or in a task, `step.board`."
        )
    return board
