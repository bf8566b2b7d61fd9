"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class FloorcastError(Exception):
    """Says what was wrong, where, and what to do."""


class MessageError(FloorcastError):
    """One message cannot be accepted. `field` is None when the fault is in the whole."""

    def __init__(self, field: str | None, reason: str) -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.field = field
        self.reason = reason


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Puts the place, such as a path, in front of any error."""
    try:
        yield
    except FloorcastError as error:
        raise FloorcastError(f"{place}: {error}") from None
