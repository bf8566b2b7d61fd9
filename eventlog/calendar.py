"""When a plant works, and a clock that runs only then."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, field_validator

from floorcast.eventlog.arrays import Floats, Ints
from floorcast.eventlog.durations import DAY, WEEK, as_datetime
from floorcast.eventlog.log_format import ZoneName

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

YEAR = 31_556_952
EPOCH_WEEKDAY = 3  # 1970 began on a Thursday.
MANY = 500  # For this many moments, it pays to narrow the table down before searching it.
EARLIEST = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
# Dates, weekdays and the rules for clock changes all repeat after 400 years, so a due date
# in the year 9999 needs no table that reaches it.
CYCLE = 400 * YEAR
CYCLE_START = datetime(2110, 1, 1, tzinfo=UTC).timestamp()


class Calendar(BaseModel):
    """A shift belongs to the day on which it starts, and follows the clock on the wall."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    shifts: tuple[str, ...] = Field(default=("00:00-24:00",), min_length=1)
    """Times on the wall clock. A shift that ends at or before its start runs over midnight. Shifts
    may overlap, and a gap between them is a break."""
    working_days: tuple[Weekday, ...] = Field(default=get_args(Weekday)[:5], min_length=1)
    """Short or full English names. Every working day has the same shifts."""
    holidays: tuple[date, ...] = ()
    """Dates on which no shift starts, and for which no step is forecast."""
    country: str | None = None
    """Adds the public holidays of a country or a part of one, such as DE or DE-BY."""
    timezone: ZoneName | None = None
    """The zone of the wall clock. Unset, it is the `timezone` setting."""

    @field_validator("shifts")
    @classmethod
    def _are_spans(cls, shifts: tuple[str, ...]) -> tuple[str, ...]:
        for shift in shifts:
            _span(shift)
        return shifts

    @field_validator("working_days", mode="before")
    @classmethod
    def _abbreviated(cls, days: Any) -> Any:
        if not isinstance(days, list | tuple):
            return days
        return [re.sub(r"^(\w{3})\w*day$", r"\1", str(day).lower()) for day in days]

    @field_validator("country")
    @classmethod
    def _has_holidays(cls, country: str | None) -> str | None:
        try:
            _public_holidays(country, range(0))
        except NotImplementedError:
            raise ValueError(f"no holidays are known for {country!r}; try DE or DE-BY") from None
        return country

    def timetable(self, timezone: str = "UTC") -> "Timetable":
        """Its hours, in `timezone` unless the calendar has its own."""
        days = sorted({get_args(Weekday).index(day) for day in self.working_days})
        shifts = tuple(Shift(day, *_span(shift)) for day in days for shift in self.shifts)
        return Timetable(shifts, self.timezone or timezone, self.holidays, self.country)

    def clock(self, timezone: str = "UTC") -> "WorkingClock":
        """The working clock of this calendar, in `timezone` unless the calendar has its own."""
        return WorkingClock(self.timetable(timezone))


class Shift(NamedTuple):
    """Work on one day of the week, where Monday is 0. Times are seconds from its midnight."""

    weekday: int
    start: int
    end: int


ALL_WEEK = tuple(Shift(weekday, 0, DAY) for weekday in range(7))


class Timetable(NamedTuple):
    """A week's shifts and the days without them, from a calendar or learned from a log."""

    shifts: tuple[Shift, ...]
    timezone: str = "UTC"
    holidays: tuple[date, ...] = ()
    country: str | None = None

    @property
    def open_share(self) -> float:
        """The share of an ordinary week in which the plant works."""
        return _open_share(self.shifts)


@lru_cache(32)
def _open_share(shifts: tuple[Shift, ...]) -> float:
    worked = WorkingClock(Timetable(shifts)).worked([0, WEEK])
    return float(worked[1] - worked[0]) / WEEK


class _Stretches(NamedTuple):
    """The stretches of work around `first` to `last`, and the working seconds as each closes."""

    first: float
    last: float
    opens: Floats
    closes: Floats
    worked: Floats


class WorkingClock:
    """Converts between epoch seconds and working seconds, for whole arrays.

    Each of `changes` is a start, an end, and whether the plant works in between. Later ones win.
    Keep a clock rather than make it anew, since it holds a table of the shifts.
    """

    def __init__(
        self, timetable: Timetable, changes: Sequence[tuple[float, float, bool]] = ()
    ) -> None:
        self.timetable = timetable
        # No change reaches into the years that later ones are folded into.
        self._changes = [
            (max(start, EARLIEST), min(end, CYCLE_START), works) for start, end, works in changes
        ]
        self._table = self._build(-YEAR, max([70 * YEAR, *(end for _, end, _ in self._changes)]))

    def worked(self, moments: ArrayLike) -> Floats:
        """Working seconds since 1970 began, so that a difference is a working duration."""
        moments = np.asarray(moments, dtype=np.float64)
        near, table = self._cover(moments)
        worked = _worked(table, near)
        if near is moments:
            return worked
        if table.last >= CYCLE_START + CYCLE:
            cycle = np.diff(_worked(table, np.array([CYCLE_START, CYCLE_START + CYCLE])))[0]
            worked += cycle * np.round(np.maximum(moments - near, 0) / CYCLE)
        return np.where(np.isinf(moments), moments, worked)

    def until_work(self, moments: ArrayLike) -> Floats:
        """Seconds until work next resumes: zero during a shift."""
        near, table = self._cover(np.asarray(moments, dtype=np.float64))
        return np.maximum(table.opens[table.closes[:-1].searchsorted(near, "right")] - near, 0)

    def moment(self, worked: ArrayLike, margin: float = 0) -> Floats:
        """The earliest moment at which the clock shows `worked`.

        One that is less than `margin` seconds before a closing time moves to the next opening.
        """
        worked, table = np.asarray(worked, dtype=np.float64), self._table
        stretch = _places(table.worked[:-1], worked + margin, "left")
        moments = table.closes[stretch] - (table.worked[stretch] - worked)
        is_at_end = stretch.max(initial=0) == len(table.worked) - 1
        if is_at_end and self._cover(moments)[1] is not table:
            return self.moment(worked, margin)
        return np.asarray(np.maximum(moments, table.opens[stretch]))

    def _cover(self, moments: Floats) -> tuple[Floats, _Stretches]:
        """Grows the table to cover these moments, and folds far ones into it. NaN stays NaN."""
        table = self._table
        first = np.fmin.reduce(moments, axis=None, initial=table.first)
        last = np.fmax.reduce(moments, axis=None, initial=table.last)
        if first == table.first and last == table.last:
            return moments, table
        if (infinite := np.isinf(moments)).any():
            return self._cover(np.where(infinite, np.nan, moments))
        first = table.first if first == table.first else EARLIEST
        last = table.last if last == table.last else min(2 * last, CYCLE_START + CYCLE)
        if (first, last) != (table.first, table.last):
            table = self._table = self._build(first, last)
        folded = CYCLE_START + (moments - CYCLE_START) % CYCLE
        return np.where(moments < CYCLE_START, np.maximum(moments, EARLIEST), folded), table

    def _build(self, first: float, last: float) -> _Stretches:
        opens, closes = _stretches(self.timetable, int(first) - YEAR, int(last) + 2 * YEAR)
        if self._changes:
            opens, closes = _changed(opens, closes, self._changes)
        table = _Stretches(first, last, opens, closes, np.cumsum(closes - opens))
        return table._replace(worked=table.worked - _worked(table, np.zeros(1)))


@lru_cache(32)
def _stretches(timetable: Timetable, start: int, stop: int) -> tuple[Floats, Floats]:
    """When work opens and closes, in epoch seconds."""
    zone, pieces = ZoneInfo(timetable.timezone), []
    wall_opens, wall_closes = _wall_stretches(timetable, start // DAY, stop // DAY)
    for begin, end in pairwise([start, *_clock_changes(zone, start, stop), stop]):
        offset = _offset(zone, begin)
        within = slice(
            wall_closes.searchsorted(begin + offset, "right"), wall_opens.searchsorted(end + offset)
        )
        walls = np.stack([wall_opens[within], wall_closes[within]])
        pieces.append((walls - offset).clip(begin, end))
    opens, closes = np.concatenate(pieces, axis=1)
    return opens, closes


def _changed(
    opens: Floats, closes: Floats, changes: Sequence[tuple[float, float, bool]]
) -> tuple[Floats, Floats]:
    """The stretches of work after these changes."""
    edges = np.unique(np.concatenate([opens, closes, *(change[:2] for change in changes)]))
    works = opens.searchsorted(edges, "right") > closes.searchsorted(edges, "right")
    for start, end, is_working in changes:
        works[edges.searchsorted(start) : edges.searchsorted(end)] = is_working
    turns = edges[np.diff(works, prepend=False)]
    return turns[::2].copy(), turns[1::2].copy()


def _worked(table: _Stretches, moments: Floats) -> Floats:
    stretch = _places(table.closes[:-1], moments, "right")
    ahead = table.closes[stretch] - np.maximum(moments, table.opens[stretch])
    return table.worked[stretch] - ahead


def _places(edges: Floats, values: Floats, side: Literal["left", "right"]) -> Ints:
    """As `searchsorted`. A batch spans few of the table's years, so only those are searched."""
    if values.size < MANY:
        return edges.searchsorted(values, side)
    first, last = edges.searchsorted([np.fmin.reduce(values, None), values.max()], side)
    return int(first) + edges[first:last].searchsorted(values, side)


def _span(shift: str) -> tuple[int, int]:
    """A shift's start and end, in seconds from the midnight before it starts."""
    time = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
    match = re.fullmatch(rf"\s*{time}\s*[-\N{{EN DASH}}]\s*{time}\s*", shift)
    if not match:
        raise ValueError(f"{shift!r} is not a shift; write one like 06:00-14:00 or 22:00-06:00")
    start, end = (int(match[hour]) * 3600 + int(match[hour + 1]) * 60 for hour in (1, 3))
    return start, start + ((end - start) % DAY or DAY)


def _wall_stretches(timetable: Timetable, first_day: int, last_day: int) -> tuple[Floats, Floats]:
    """When work opens and closes by the wall clock. Shifts that touch or overlap are joined."""
    days = np.arange(first_day, last_day)
    years = range(1969 + first_day * DAY // YEAR, 1972 + last_day * DAY // YEAR)
    closed = [*timetable.holidays, *_public_holidays(timetable.country, years)]
    days = days[np.is_busday(days.astype("datetime64[D]"), "1111111", closed)]
    weekdays, *edges = np.array(timetable.shifts, dtype=np.float64).T
    day, shift = np.nonzero((days[:, None] + EPOCH_WEEKDAY) % 7 == weekdays)
    opens, closes = (np.sort(days[day] * DAY + edge[shift]) for edge in edges)
    apart = opens[1:] > closes[:-1]
    return opens[np.append(True, apart)], closes[np.append(apart, True)]


def _public_holidays(country: str | None, years: range) -> list[date]:
    if country is None:
        return []
    import holidays  # slow to load, and most calendars do without

    code, _, part = country.upper().partition("-")
    return list(holidays.country_holidays(code, part or None, years))


def _offset(zone: ZoneInfo, moment: int) -> float:
    offset = as_datetime(moment, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


@lru_cache(32)
def _clock_changes(zone: ZoneInfo, start: int, stop: int) -> list[int]:
    """zoneinfo lists no changes, so they are found by bisection between looks six days apart."""
    looks = [(moment, _offset(zone, moment)) for moment in range(start, stop, 6 * DAY)]
    changes = []
    for (before, old), (after, new) in pairwise(looks):
        if old != new:
            while after - before > 1:
                middle = (before + after) // 2
                if _offset(zone, middle) == old:
                    before = middle
                else:
                    after = middle
            changes.append(after)
    return changes
