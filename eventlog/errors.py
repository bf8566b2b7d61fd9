"""The errors that a user can mend. The command line prints them without a traceback."""


class FloorcastError(Exception):
    """Says what was wrong, where, and what to do."""


class MessageError(FloorcastError):
    """One message cannot be accepted. `field` is None when the fault is in the whole."""

    def __init__(self, field: str | None, reason: str) -> None:
        super().__init__(f"{field}: {reason}" if field else reason)
        self.field = field
        self.reason = reason
