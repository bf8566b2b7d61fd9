"""Events to network inputs, for training and serving alike, from what was known on arrival.

An event is first read into a row of numbers, its *reading*. Its features come from that and from
the case's *memory*, a row of running values such as its latest attributes and their totals.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from math import nan
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from floorcast.eventlog import Calendar, Event, WorkingClock
from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.eventlog.durations import DAY, HOUR, WEEK
from floorcast.eventlog.messages.schema import Value
from floorcast.eventlog.vocabulary import START, Vocabulary, as_category
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.config import ModelConfig
from floorcast.models.features.layout import PLAIN_INPUTS, FeatureLayout
from floorcast.models.papers.chart import lone_charts

BLANK = 0  # The code of a value that is missing, or that training did not see.
HARMONICS = np.array([[1.0], [2.0], [3.0]])  # The time of day is told as waves of 1 to 3 a day.
HOURS_AHEAD = np.array([[0], [2], [8], [24], [72], [168]])  # The open time up to each is told.
MAX_NUMBER = 1e30  # Totals of numbers up to this still fit in single precision.
# The columns of a case's memory. It starts with the times of its first, last but one and last
# event, how often its last activity came in a row, its last four activities from the latest back,
# and its number of events. The attributes follow, then the totals of the changing numbers over the
# case, and then over that streak.
FIRST, EARLIER, TIME, STREAK, ACTIVITY = range(5)
POSITION, ATTRIBUTES = ACTIVITY + 4, ACTIVITY + 5


class ReadingColumn:
    """The columns of a reading. Times are in seconds, and the attributes fill the last columns."""

    TIME, START_TIME, ZONE_OFFSET, ACTIVITY, RESOURCE, ATTRIBUTES = range(6)


class Features(NamedTuple):
    """Each array has a row for each event."""

    codes: Ints  # The activity, the weekday, the resource, then the categories.
    numbers: Floats  # NaN where missing. The network scales them.
    memories: Floats  # The case's memory after the event.

    @property
    def paths(self) -> Ints:
        """The codes of the case's last four activities, latest first, and its number of events."""
        return self.memories[:, ACTIVITY:ATTRIBUTES].astype(np.int64)

    def take(self, rows: slice | Ints) -> Self:
        return type(self)(self.codes[rows], self.numbers[rows], self.memories[rows])


class _Clocks(NamedTuple):
    """A calendar's clocks, as the features read them."""

    behind: WorkingClock
    ahead: WorkingClock
    waited: Callable[[ArrayLike], Floats] | None
    """The wall clock without the holidays, so that a shutdown does not look like a delay."""

    @classmethod
    def of(cls, calendar: Calendar, timezone: str, sees_holidays: bool) -> Self:
        clock = calendar.clock(timezone)
        if sees_holidays or not (calendar.holidays or calendar.country):
            return cls(clock, clock, None)
        plant = WorkingTime(clock.timetable)
        return cls(clock, WorkingClock(plant.ordinary.timetable), plant.around_the_clock.worked)


class CodeTable(dict[Value, float]):
    """The code of each value of a field. None is NaN, so that an earlier value can stand in."""

    def __init__(self, values: Sequence[str], first: int) -> None:
        super().__init__(zip(values, range(first, first + len(values)), strict=True))
        self[None] = nan

    def __missing__(self, value: Value) -> float:
        return self.get(as_category(value) or None, BLANK)


class Featurizer:
    """Reads events and encodes them. All fields share one range of codes."""

    def __init__(
        self,
        config: ModelConfig,
        vocabulary: Vocabulary,
        timezone: str,
        calendar: Calendar | None,
        sees_holidays: bool = False,
    ) -> None:
        """Only a model of format 1 `sees_holidays`. Later ones leave them to the dating."""
        self._clocks = _Clocks.of(calendar, timezone, sees_holidays) if calendar else None
        self._vocabulary = vocabulary
        self._zone = ZoneInfo(timezone)
        self.code_count = 1
        self._activities = self._new_codes([*vocabulary.activities, START])
        self._weekdays = self.code_count
        self.code_count += 7
        self._last_weekday = self.code_count - 1  # The resources' codes follow it.
        self._resources = self._new_codes(vocabulary.resources)
        self._categories = {
            n: self._new_codes(values) for n, values in vocabulary.categories.items()
        }
        self.attributes = [*vocabulary.categories, *vocabulary.numbers]
        self.coded = ["activity", "resource", *vocabulary.categories]
        self._totalled = [
            self.attributes.index(n) for n in vocabulary.numbers if n not in vocabulary.steady
        ]
        # This is the memory of a case with no event yet.
        self.no_memory = np.zeros(ATTRIBUTES + len(self.attributes) + 2 * len(self._totalled))
        self.no_memory[[FIRST, EARLIER, TIME]] = nan
        self.no_memory[ATTRIBUTES : ATTRIBUTES + len(self.attributes)] = nan
        self._in_streak = np.arange(len(self.no_memory)) >= len(self.no_memory) - len(
            self._totalled
        )
        self._in_streak[STREAK] = True
        # Encoding no events, with the papers' inputs off, gives the default's number of columns.
        self._has_plain_inputs = self._has_chart = False
        nothing = self.encode(self.read([]), np.zeros(0, np.int64), self.no_memory[None][:0])
        self.layout = FeatureLayout(
            activities=len(vocabulary.activities),
            resources=len(vocabulary.resources),
            code_count=self.code_count,
            code_columns=nothing.codes.shape[1],
            categories=len(vocabulary.categories),
            default_numbers=nothing.numbers.shape[1],
            attribute_numbers=len(vocabulary.numbers),
        )
        self._has_plain_inputs = not {*PLAIN_INPUTS, "numbers"}.isdisjoint(
            config.inputs + config.side_inputs
        )
        self._has_chart = config.chart_size > 0

    def _new_codes(self, values: Sequence[str]) -> CodeTable:
        self.code_count += len(values)
        return CodeTable(values, self.code_count - len(values))

    def read(self, events: Sequence[Event]) -> Floats:
        """A reading for each event, with the columns of `ReadingColumn`."""
        moments = [event.timestamp for event in events]
        attributes = [event.attributes for event in events]
        zone = self._zone
        columns = [
            [moment.timestamp() for moment in moments],
            [e.start_timestamp.timestamp() if e.start_timestamp else nan for e in events],
            [0] * len(events)
            if zone.key == "UTC"
            else [(m.astimezone(zone).utcoffset() or timedelta()).total_seconds() for m in moments],
            [self._activities[event.activity] for event in events],
            [self._resources[event.resource] for event in events],
            *self._category_codes(attributes),
            *(_numbers(attributes, name) for name in self._vocabulary.numbers),
        ]
        return np.array(columns, dtype=np.float64).clip(-MAX_NUMBER, MAX_NUMBER).T

    def _category_codes(self, attributes: list[dict[str, Value]]) -> Floats:
        """[categories, events]. An event is read whole, while it is in the processor's cache."""
        tables = self._categories.items()
        codes = [table[each.get(name)] for each in attributes for name, table in tables]
        return np.fromiter(codes, np.float64).reshape(len(attributes), len(tables)).T

    def imagine(self, last: Floats, activities: Floats, resources: Floats, gaps: Floats) -> Floats:
        """Readings for steps that may follow `last`, given in the network's numbers."""
        readings = np.full_like(last, nan)
        readings[:, ReadingColumn.TIME] = last[:, ReadingColumn.TIME] + gaps
        readings[:, ReadingColumn.ZONE_OFFSET] = last[:, ReadingColumn.ZONE_OFFSET]
        readings[:, ReadingColumn.ACTIVITY] = activities + 1
        readings[:, ReadingColumn.RESOURCE] = np.where(
            resources > 0, resources + self._last_weekday, nan
        )
        return readings

    def hide(self, readings: Floats, attribute: str) -> None:
        """Makes an attribute missing, in place."""
        readings[:, ReadingColumn.ATTRIBUTES + self.attributes.index(attribute)] = nan

    def encode(self, readings: Floats, sizes: Ints, memory: Floats) -> Features:
        """The features of readings in waves of these sizes. `memory` moves on in place."""
        time, start, offset, activity, resource = readings[:, : ReadingColumn.ATTRIBUTES].T
        before, after = self._remember(readings, sizes, memory)
        gap, elapsed = time - before[:, TIME], time - after[:, FIRST]
        if self._clocks and self._clocks.waited:
            now, previous, first = self._clocks.waited([time, before[:, TIME], after[:, FIRST]])
            gap, elapsed = now - previous, now - first
        local = time + offset
        time_of_week = local - np.floor(local / WEEK) * WEEK  # This is many times faster than %.
        weekday = np.floor(time_of_week / DAY)
        time_of_day = time_of_week - weekday * DAY
        day_angles = 2 * np.pi / DAY * time_of_day * HARMONICS
        categories_end = ATTRIBUTES + len(self._categories)
        # Each feature is a row until the end, since rows are quicker to join than columns.
        amounts = [
            gap / 60,
            gap / DAY,
            elapsed / 60,
            elapsed / DAY,
            (time - start) / 60,
            (start - before[:, TIME]) / HOUR,
            after[:, POSITION],
            after[:, STREAK],
            *after[:, categories_end:].T,
            *self._working_hours(time, before[:, TIME], after[:, FIRST]),
        ]
        steps = [activity, self._weekdays + weekday, resource]
        codes = np.concatenate([steps, after[:, ATTRIBUTES:categories_end].T]).T
        clocks = [time_of_week, time_of_day], np.sin(day_angles), np.cos(day_angles), [elapsed]
        numbers = np.concatenate([*clocks, np.arcsinh(amounts)]).T
        if self._has_plain_inputs:
            numbers = np.column_stack([numbers, self._plain_inputs(before, after, local)])
        if self._has_chart:
            numbers = np.column_stack([numbers, lone_charts(elapsed)])
        return Features(np.fmax(codes, BLANK).astype(np.int64, "C"), numbers.copy(), after)

    def resource_numbers(self, codes: Ints) -> Ints:
        """Each event's place among the resources, counted from 1, or 0 if it has none there."""
        return np.maximum(codes[:, 2] - self._last_weekday, 0)

    def unseen(self, readings: Floats) -> Bools:
        """[events, `coded` fields]: whether the value is one that training did not learn."""
        blank: Bools = readings[:, ReadingColumn.ACTIVITY :][:, : len(self.coded)] == BLANK
        return blank

    def missing(self, memories: Floats) -> Bools:
        """[cases, attributes]: whether the case has had no value for the attribute so far."""
        return np.isnan(memories[:, ATTRIBUTES : ATTRIBUTES + len(self.attributes)])

    def _plain_inputs(self, before: Floats, after: Floats, local: Floats) -> Floats:
        """The papers' inputs: `PLAIN_INPUTS`, then the numeric attributes as they were sent."""
        time = after[:, TIME]
        measures = {
            "gap": np.nan_to_num(time - before[:, TIME]),
            "two_gaps": np.nan_to_num(time - before[:, EARLIER]),
            "elapsed": time - after[:, FIRST],
            "position": after[:, POSITION],
            "time_of_day": local % DAY,
            "time_of_week": (local + 3 * DAY) % (7 * DAY),  # The epoch was a Thursday.
        }
        amounts = after[:, ATTRIBUTES + len(self._categories) : ATTRIBUTES + len(self.attributes)]
        return np.column_stack([*(measures[name] for name in PLAIN_INPUTS), amounts])

    def _working_hours(self, time: Floats, previous: Floats, first: Floats) -> list[Floats]:
        """The calendar's hours since the previous and the first event, ahead, and until work."""
        if not self._clocks:
            return []
        behind, ahead, _ = self._clocks
        past = behind.worked(np.stack([time, previous, first]))
        coming = ahead.worked(time + HOURS_AHEAD * HOUR)
        spans = np.concatenate([past[0] - past[1:], coming[1:] - coming[0]])
        return [*np.abs(spans) / HOUR, ahead.until_work(time) / HOUR]

    def _remember(self, readings: Floats, sizes: Ints, memory: Floats) -> tuple[Floats, Floats]:
        """The memory of each event's case, before and after that event."""
        totals = ATTRIBUTES + len(self.attributes)
        sent = np.full((len(readings), len(self.no_memory)), nan)
        time, attributes = readings[:, ReadingColumn.TIME], readings[:, ReadingColumn.ATTRIBUTES :]
        sent[:, TIME], sent[:, ACTIVITY] = time, readings[:, ReadingColumn.ACTIVITY]
        sent[:, ATTRIBUTES:totals] = attributes
        added = np.zeros(sent.shape)
        added[:, POSITION] = added[:, STREAK] = 1
        amounts = attributes[:, self._totalled * 2]
        np.copyto(added[:, totals:], amounts, where=~np.isnan(amounts))

        memory[:, FIRST] = np.fmin(memory[:, FIRST], time[: len(memory)])
        before, after = np.empty_like(sent), np.empty_like(sent)
        is_sent, done = ~np.isnan(sent), 0
        for size in sizes.tolist():
            wave, cases = slice(done, done + size), memory[:size]
            before[wave] = cases
            cases[:, EARLIER] = cases[:, TIME]
            cases[:, ACTIVITY + 1 : POSITION] = before[wave, ACTIVITY : POSITION - 1]
            moved_on = cases[:, ACTIVITY, None] != sent[wave, ACTIVITY, None]
            np.copyto(cases, 0, where=moved_on & self._in_streak)
            np.copyto(cases, sent[wave], where=is_sent[wave])
            cases += added[wave]
            after[wave] = cases
            done += size
        return before, after


def _numbers(attributes: list[dict[str, Value]], name: str) -> list[Value]:
    """One attribute's values. Only the decoder reads numbers from text, so text is missing here."""
    return [None if isinstance(value := each.get(name), str) else value for each in attributes]
