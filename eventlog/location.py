"""Where a log or its orders are kept: in a file, in a folder of exports, or in a database."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

# A mistyped URL counts as one too, since an error about a path would show its password.
_URL = re.compile(r"((?:\w\w+:)?[A-Za-z][\w+]+):(?://|(?=.*:.*@))")
_LOGIN = re.compile(r"(?i)://|\b(?:password|pwd) *=|\w\w:[^@/\\]+@")
"""This is in a connection string of ODBC or libpq, and in a URL that does not start as one."""
_NO_PORT = re.compile(r"[^/\[]*:(?!\d+(?:/|$))")
"""What follows the colon is then a password whose host was forgotten."""


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    """A URL as SQLAlchemy takes it. It is printed without its user, password and options."""

    text: str

    def __repr__(self) -> str:
        if not _URL.match(self.text):
            return "the connection string"
        _, scheme, rest = _URL.split(self.text, 1)
        address, *options = re.split("[?;]", rest, maxsplit=1)
        # A password may hold any character, and one in the options may hold an @ too.
        place = address.rpartition("@")[2]
        is_unsure = "@" in "".join(options) or _NO_PORT.match(place)
        return f"{scheme}://{'...' if is_unsure else place}"

    @property
    def name(self) -> str:
        """The database's name, for the title of a report."""
        return str(self).rpartition("/")[2]


Location = Path | DatabaseUrl


def locate(given: str | PathLike[str] | DatabaseUrl) -> Location:
    """What a user's text names."""
    if isinstance(given, str) and (_URL.match(given) or _LOGIN.search(given)):
        return DatabaseUrl(given)
    return given if isinstance(given, DatabaseUrl) else Path(given)
