"""Checks of names and numbers. Each returns the normal form of its input, or raises `Invalid`."""

from datetime import timedelta

from swarmboard.model import limits
from swarmboard.model.errors import Invalid

Duration = float | timedelta


def shown(value: object, width: int = 80) -> str:
    """A short `repr`, for messages."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    text = repr(value[:width] if isinstance(value, str | bytes) else value)
    return text if len(text) <= width else f"{text[:width]}…"


def check_text(text: object, what: str, limit: int = limits.NAME_BYTES) -> str:
    if type(text) is str and len(text) <= limit and text.isascii() and "\0" not in text:
        return text
    if not isinstance(text, str):
        raise Invalid(f"The {what} must be a string, not {type(text).__name__}.")
    try:
        size = len(text) if len(text) > limit else len(text.encode())
    except UnicodeEncodeError:
        raise Invalid(f"The {what} {shown(text)} holds a lone surrogate.") from None
    if size > limit:
        raise Invalid(f"The {what} {shown(text)} is longer than {limit:,} bytes.")
    if "\0" in text:
        raise Invalid(f"The {what} {shown(text)} holds a NUL character.")
    return text if type(text) is str else str.__str__(text)


def check_name(name: object, what: str) -> str:
    text = check_text(name, what)
    if not text:
        raise Invalid(f"The {what} is empty.")
    return text


def check_id(task_id: object) -> str:
    if type(task_id) is int and task_id.bit_length() < 3 * limits.NAME_BYTES:
        return str(task_id)
    return check_name(task_id, "task id")


def check_reason(reason: str | None) -> str | None:
    return None if reason is None else check_text(reason, "reason", limits.REASON_BYTES)


def check_integer(number: object, what: str, low: int = 0, high: int = limits.INTEGER) -> int:
    if type(number) is int and low <= number <= high:
        return number
    if isinstance(number, bool) or not isinstance(number, int) or not low <= number <= high:
        raise Invalid(
            f"The {what} must be an integer from {low:,} to {high:,}, not {shown(number)}."
        )
    return int(number)


def check_optional_integer(number: int | None, what: str) -> int | None:
    return None if number is None else check_integer(number, what)


def check_seconds(duration: object, what: str, *, positive: bool = False) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)):
        raise Invalid(f"The {what} must be seconds or a timedelta, not {shown(duration)}.")
    if not 0 <= seconds <= limits.SECONDS or (positive and not seconds):
        least = "more than 0" if positive else "0 or more"
        raise Invalid(
            f"The {what} must be {least} seconds and at most 100 years, not {shown(seconds)}."
        )
    return float(seconds)


def check_optional_seconds(duration: object, what: str, *, positive: bool = False) -> float | None:
    return None if duration is None else check_seconds(duration, what, positive=positive)


def check_commit_size(changes: int, size: int) -> None:
    if changes > limits.COMMIT_CHANGES:
        raise Invalid(f"A commit holds at most {limits.COMMIT_CHANGES:,} changes. Split it up.")
    if size > limits.COMMIT_BYTES:
        raise Invalid(f"A commit holds at most {limits.COMMIT_BYTES >> 20} MiB. Split it up.")
