"""Reads one date as people and databases write it, for logs and live messages alike."""

import re
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from floorcast.eventlog.durations import DAY, EPOCH
from floorcast.eventlog.errors import FloorcastError

YEARS = range(1901, 2200)
"""Outside these years a date is a typo or a database's stand-in for none, such as 9999-12-31."""
UNKNOWN_ZONE = "Factory"
"""The time zone database's name for a zone that nobody has set. No local time is read in it."""

_MONTHS = {
    start: number
    for number, starts in enumerate(
        [
            "jan jän ene gen",
            "feb fév fev",
            "mar mär mrz mrt maa",
            "apr avr abr",
            "may mai mag mei maj",
            "jun juin giu",
            "jul juil lug",
            "aug aoû aou ago",
            "sep set",
            "oct okt ott out",
            "nov",
            "dec dez déc dic",
        ],
        start=1,
    )
    for start in starts.split()
}
# CST, IST and BST each name several zones, so they are not here.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1}
_ZONE_HOURS |= {"mesz": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9, "est": -5, "edt": -4}
_ZONE_HOURS |= {"cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_YEAR = r"(?P<year>\d{4}|\d\d)(?!\d)"
_MONTH_NAME = r"(?P<month>[^\W\d]{3,})\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:[^\W\d]+\.?,? )??"
DAY_AND_MONTH = (
    _WEEKDAY + r"(?P<first>\d{1,2})(?P<mark>[-/.]) ?(?P<second>\d{1,2})[-/.] ?(?P<year>\d{4}|\d\d)"
)
_DAYS = [
    r"(?P<year>\d{4})[-/.年] ?(?P<month>\d{1,2}|[a-z]{3})[-/.月] ?(?P<day>\d{1,2})(?!\d)[日.]?",
    DAY_AND_MONTH + r"(?!\d)\.?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_WEEKDAY}{_DAY}[-/ ]?(?:de )?{_MONTH_NAME}[-/ ,]*(?:de )?{_YEAR}",
    rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
]
_CLOCK = (
    r"(?:[t ,_:/@-]*(?:at |um )?(?P<hour>\d{1,2})(?P<colon>[:.h-]?)(?P<minute>[0-5]\d)"
    r"(?:(?P=colon)(?P<seconds>[0-5]\d)(?:[.,:](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?|uhr)?)?"
    # Java names the zone after the offset, as in Z[UTC] and +01:00[Europe/Berlin].
    r" ?(?:(?P<zone>[a-z]{1,4})(?:\[.*\])?)?"
    r" ?(?:(?P<sign>[-+])(?P<east>[01]?\d):?(?P<east_minutes>[0-5]\d)?"
    r"(?: ?[\[(].*[\])]| [a-z]{3,4})?)?"
)
PAST_THE_HOUR = (
    r"^(?P<hour>[^:]*[ T_,][0-9]{1,2}):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?(?P<rest>[^:0-9].*)?$"
)
"""Splits off the minutes and seconds, so that each distinct hour is parsed only once."""
_PAST_THE_HOUR = re.compile(PAST_THE_HOUR)
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"
"""What databases add to a date that has its time of day in another column."""
SHORT_CLOCK = r"^(?:0|[1-9][0-9]{0,4})$"
"""Kept as a number, a time of day loses its first zeros: 00:12:34 is 1234."""
_SPELLINGS = [re.compile(day + _CLOCK) for day in _DAYS]
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ](?!24)\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?", re.A)
# A spreadsheet's time of day, saved as a number in a column of its own.
_DAY_FRACTION = re.compile(r"(?P<day>[0-9]{5}|\S*[-./]\S*) (?P<fraction>0|0[.,][0-9]+)")
_YEAR_LAST = re.compile(r"^(\D+ \d{1,2}) (\d\d:.*) (\d{4})$")  # Mon Mar 11 07:05:00 UTC 2024
_NUMBER = re.compile(r"(?:/date\()?(\d{5,19}(?:[.,]\d+)?)(?:(?:[-+]\d{4})?\)/)?")
_COMPACT = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?")
_NO_TIME = timedelta()


class AmbiguousDate(ValueError):
    """Either of two numbers could be the month."""


class ZoneNeeded(FloorcastError):
    def __init__(self) -> None:
        super().__init__(
            "some times have no offset, and no worker has run here yet to tell the model's time "
            "zone. Nothing was sent. Start a worker first, or give the zone with --timezone"
        )


def read_date(text: str, day_first: bool | None) -> datetime:
    """The date that a text spells, naive unless it has an offset. Raises ValueError otherwise."""
    if _ISO.fullmatch(text):
        return datetime.fromisoformat(text)
    if parts := _PAST_THE_HOUR.match(text):
        hour, minutes, seconds, fraction, rest = parts.groups("")
        past = timedelta(0, 60 * int(minutes) + int(seconds or 0), int(fraction[:6].ljust(6, "0")))
        return _read_spelled(f"{hour}:00{rest}", day_first) + past
    return _read_spelled(text, day_first)


@lru_cache(1024)  # A stream's messages share a few hours and due dates.
def _read_spelled(text: str, day_first: bool | None) -> datetime:
    text = " ".join(text.lower().split())
    if (number := _NUMBER.fullmatch(text)) and not _COMPACT.fullmatch(text):
        return _from_number(number[1].replace(",", "."))
    if split := _DAY_FRACTION.fullmatch(text):
        seconds = round(float(split["fraction"].replace(",", ".")) * DAY)
        return read_date(split["day"], day_first) + timedelta(seconds=seconds)
    text = _YEAR_LAST.sub(r"\1 \3 \2", text) if text[:1].isalpha() else text
    for spelling in _SPELLINGS:
        if found := spelling.fullmatch(text):
            try:
                return _from_parts(found.groupdict(""), day_first)
            except (KeyError, OverflowError):
                break
    raise ValueError(text)


def end_of_due_day(text: str, moment: datetime, zone: ZoneInfo) -> datetime | None:
    """The last second of a due date that has no time of day, or else None.

    `moment` is the text as read. Spreadsheets and databases write such a date as midnight, with no
    offset.
    """
    if moment.tzinfo or moment.time() != time() or "24:00" in text or moment.year not in YEARS:
        return None
    return instants(moment + timedelta(days=1), zone)[0] - timedelta(seconds=1)


def instants(moment: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """The first and last instant at which the zone's clocks showed this time.

    The two differ only in the hour that repeats when clocks go back.
    """
    if moment.tzinfo:
        return moment, moment
    if zone.key == UNKNOWN_ZONE and moment.year in YEARS:
        raise ZoneNeeded
    as_utc = datetime.combine(moment, moment.time(), UTC)
    first = as_utc - (zone.utcoffset(moment) or _NO_TIME)
    last = as_utc - (zone.utcoffset(moment.replace(fold=1)) or _NO_TIME)
    if last < first:
        # Clocks skipped this time. Reading it as the moment of the jump keeps events in order.
        jump = moment.replace(minute=0, second=0, microsecond=0, tzinfo=zone).astimezone(UTC)
        return jump, jump
    return first, last


def _from_number(digits: str) -> datetime:
    """Reads a count of days, or of seconds or their fractions, by its size."""
    number = float(digits)
    if 15_000 <= number < 30_000 and number.is_integer():  # Debezium's days since 1970
        return datetime(1970, 1, 1) + timedelta(days=number)
    if 30_000 <= number < 80_000:  # a spreadsheet's days, which hold no exact second
        return datetime(1899, 12, 30) + timedelta(seconds=round(number * DAY))
    for per_second in (1, 10**3, 10**6, 10**9):
        if 3e8 <= number / per_second < 7e9:
            exact = int(digits) if digits.isdigit() else number
            return EPOCH + timedelta(microseconds=exact * 10**6 // per_second)
    raise ValueError(digits)


def _from_parts(part: dict[str, str], day_first: bool | None) -> datetime:
    year = int(part["year"])
    if len(part["year"]) == 2:
        year += 2000 if year < 69 else 1900
    month, day = _month_and_day(part, day_first)
    hour = int(part["hour"] or 0)
    if part["half"] and hour <= 12:
        hour = hour % 12 + 12 * (part["half"] == "p")
    if hour > 24:
        raise ValueError(hour)
    seconds = 3600 * hour + 60 * int(part["minute"] or 0) + int(part["seconds"] or 0)
    clock = timedelta(0, seconds, int(part["fraction"][:6].ljust(6, "0")))
    return datetime(year, month, day, tzinfo=_offset(part)) + clock


def _month_and_day(part: dict[str, str], day_first: bool | None) -> tuple[int, int]:
    if name := part.get("month"):
        month = int(name) if name.isdigit() else _MONTHS.get(name[:4]) or _MONTHS[name[:3]]
        return month, int(part["day"])
    first, second = int(part["first"]), int(part["second"])
    if day_first is None:
        # Nobody who writes dates with points puts the month first.
        day_first = first > 12 or (part["mark"] == "." and second <= 12)
        if not day_first and second <= 12 and first != second and first and second:
            raise AmbiguousDate
    return (second, first) if day_first else (first, second)


def _offset(part: dict[str, str]) -> tzinfo | None:
    hours = _ZONE_HOURS[part["zone"]] if part["zone"] else None
    if part["sign"]:
        east = timedelta(hours=int(part["east"]), minutes=int(part["east_minutes"] or 0))
        return timezone(east if part["sign"] == "+" else -east)
    return None if hours is None else timezone(timedelta(hours=hours))
