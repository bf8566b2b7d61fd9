"""Reads one value as plants write it, for logs and live messages alike."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, time
from functools import lru_cache
from zoneinfo import ZoneInfo

from floorcast.eventlog.errors import MessageError
from floorcast.eventlog.log_format import AttributeType, LogFormat
from floorcast.eventlog.messages.dates import YEARS, instants, read_date
from floorcast.eventlog.messages.schema import Value

PADDING = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"
NULLS = ("NULL", "\\N", "#N/A")
"""What databases and spreadsheets write for no value, even among texts."""
_BLANKS = (
    "null|\\n|none|nil|na|n/a|n.a.|nan|nat|<na>|-|--|?|\u2013|\u2014|inf|-inf|infinity|-infinity|"
    "#n/a|#nv|#div/0!|#value!|#wert!|#ref!|#name?|#num!|#null!|"
    "00000000|0000-00-00|00.00.0000|0000-00-00 00:00:00"
)
BLANKS = frozenset(_BLANKS.split("|"))
"""What stands for no value among numbers and dates, in lower case."""
TRUTH = dict.fromkeys(("true", "t", "yes", "y", "x", "1", "1.0", "ja", "wahr", "vrai"), True)
TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "nein", "falsch", "faux"), False)
CODE_LIKE = r"^[^\d.,]*(?:0\d|\d{16})|\d[eE]\d|\d[.,](?:\D|$)"
"""Matches 007, 12E3, 3. and sixteen digits: numbers only where a column is known to hold them."""


def _unsigned(point: str, comma: str) -> re.Pattern[str]:
    """The pattern of a number with `point` before its decimals and `comma` between thousands."""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{comma} '\u2019]\d{{3}})+|(?:{comma}\d\d)+{comma}\d{{3}})"
    return re.compile(rf"(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d{{1,3}})?")


_UNSIGNED = {False: _unsigned(r"\.", ","), True: _unsigned(",", r"\.")}
_SIGN = re.compile(r"[-\u2212](.+)|(.+)-|\((.+)\)")


def read_value(value: Value, kind: AttributeType | None, log_format: LogFormat) -> Value:
    """An attribute's value in its type, or None if it is blank or cannot be read as that type.

    With no type, a value keeps its own. A date becomes ISO 8601 text in UTC.
    """
    fits_int64 = type(value) is int and -(2**63) <= value < 2**63
    if kind in (None, "number") and (fits_int64 or type(value) is float):
        return value
    text = tidy(as_text(value) or "")
    if kind is None or kind == "text":
        return value if kind is None and type(value) is bool else text or None
    if text.lower() in BLANKS:
        return None
    if kind == "boolean":
        return TRUTH.get(text.lower())
    if kind == "date":
        return _iso_date(text, log_format.day_first, log_format.timezone)
    number = read_number(text, bool(log_format.decimal_comma), or_else=True)
    is_whole = number is not None and number.is_integer() and abs(number) < 2**53
    return int(number or 0) if is_whole else number


@lru_cache(1024)  # An order's date comes again with each of its steps.
def _iso_date(text: str, day_first: bool | None, timezone: str) -> str | None:
    with suppress(ValueError, OverflowError):
        moment = instants(read_date(text, day_first), ZoneInfo(timezone))[0].astimezone(UTC)
        if moment.year in YEARS:
            return moment.isoformat().removesuffix("+00:00") + "Z"
    return None


def read_name(path: str, value: object) -> str | None:
    """An id or a name as tidy text. A whole number is taken too."""
    if isinstance(value, str):
        return tidy(value) or None
    is_whole = type(value) is int or (
        type(value) is float and value % 1 == 0 and abs(value) < 2**53
    )
    if not is_whole:
        raise MessageError(path, f"{shown(value)} is not a text or a whole number")
    return as_text(value)


def tidy(text: str) -> str:
    """The text without outer spaces, in Unicode's composed form."""
    if text.isascii():
        return text.strip(PADDING)
    return unicodedata.normalize("NFC", text).strip(PADDING).replace("\xa0", " ")


def as_text(value: object) -> str | None:
    """A typed value as the text that a CSV file would hold."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0") if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, (date, time)) else str(value)


def read_number(text: str, decimal_comma: bool, or_else: bool = False) -> float | None:
    """The number that a text spells, or None. With `or_else`, the other mark is tried too."""
    text = unicodedata.normalize("NFKC", text).lower().strip("$€£¥ ").removeprefix("+")
    if negative := _SIGN.fullmatch(text):
        text = negative[negative.lastindex or 0].strip("$€£¥ ")
    if not _UNSIGNED[decimal_comma].fullmatch(text):
        decimal_comma = not decimal_comma
        if not (or_else and _UNSIGNED[decimal_comma].fullmatch(text)):
            return None
    digits = re.sub(r"[ '\u2019.]" if decimal_comma else r"[ '\u2019,]", "", text)
    number = float(digits.replace(",", "."))
    return (-number if negative else number) if math.isfinite(number) else None


def read_clock(text: str) -> float | None:
    """A length of time such as 1:30 or 1:30:00, in the unit of its first part, or else None."""
    if not re.fullmatch(r"\d{1,9}:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?", text):
        return None
    return sum(float(part) / 60.0**place for place, part in enumerate(text.split(":")))


def shown(value: object) -> str:
    """A user's value quoted for an error or a note: shortened, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
