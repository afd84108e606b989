"""The log output of the commands that keep running."""

import logging

from swarmboard.model.printing import printable_lines


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(super().format(record))


def log_to_standard_error() -> None:
    """Unless the program has set up logging. Errors quote stored text, so it is escaped."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(levelname)s [%(process)d] %(message)s"))
    logging.basicConfig(handlers=[handler])
