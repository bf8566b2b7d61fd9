"""What a person is sent, before it takes the format of e-mail, Slack or Teams."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Self
from urllib.parse import quote, urlencode

from msgspec import Struct
from msgspec.structs import replace

MAX_LINES = 50
MAX_LABEL, MAX_TEXT = 80, 400
# Control characters, line breaks, and the marks that turn the direction of writing around.
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


class Line(Struct):
    """The label links to `page` on the board. Label and text may hold anything that users wrote."""

    label: str
    text: str
    page: str = ""

    def __post_init__(self) -> None:
        self.label, self.text = _one_line(self.label, MAX_LABEL), _one_line(self.text, MAX_TEXT)


class LineGroup(Struct):
    heading: str
    lines: list[Line]
    left_out: int = 0

    @classmethod
    def of(cls, name: str, count: int, lines: Iterable[Line]) -> Self:
        """Takes only the first few of `count` lines."""
        first = list(islice(lines, MAX_LINES))
        return cls(f"{name} ({count:,})", first, count - len(first))

    def all_lines(self) -> list[Line]:
        more = [Line(f"and {self.left_out:,} more", "", "#orders")] if self.left_out else []
        return self.lines + more


class Notification(Struct):
    """The title, the summary and the headings hold no text of an order."""

    id: str
    title: str
    summary: str
    groups: list[LineGroup]

    def cut_to(self, count: int) -> Self:
        """The same with at most so many lines under each heading."""
        groups = [
            LineGroup(each.heading, each.lines[:count], each.left_out + len(each.lines[count:]))
            for each in self.groups
        ]
        return replace(self, groups=groups)


def order_page(case_id: str) -> str:
    return f"#order?{urlencode({'id': case_id}, quote_via=quote)}"


def capacity_page(centre: str) -> str:
    return f"#capacity?{urlencode({'centre': centre}, quote_via=quote)}"


def _one_line(text: str, limit: int) -> str:
    text = _NOT_TEXT.sub(" ", text)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
