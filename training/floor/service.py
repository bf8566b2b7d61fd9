"""Learns who is served first, from the pairs of orders that waited for the same step at once."""

from typing import NamedTuple

import numpy as np

from floorcast.eventlog.arrays import Bools, Floats, Ints
from floorcast.models.floor.floor_model import Priority, ServedBy
from floorcast.training.floor.bookings import Bookings, MachineTurns

MOST_APART = 30  # Two orders are compared if no more than so many arrived between them.
MOST_PRIORITIES = 10
MIN_PAIRS = 20
DATES: tuple[ServedBy, ...] = ("due", "start")
MIN_RIGHT = 0.65  # A rule must be right so often where it overturns the simpler one.


class Contests(NamedTuple):
    """Pairs of rows of the bookings."""

    winners: Ints
    losers: Ints

    def agree_with(self, keys: Floats) -> Bools:
        return keys[self.winners] <= keys[self.losers]


def contests(bookings: Bookings, turns: MachineTurns) -> Contests:
    order = np.lexsort((bookings.came[turns.rows], bookings.activity[turns.rows]))
    rows, began, pairs = turns.rows[order], turns.began[order], []
    for apart in range(1, min(MOST_APART, len(rows))):
        early, late, (first, second) = rows[:-apart], rows[apart:], (began[:-apart], began[apart:])
        is_contest = (bookings.activity[early] == bookings.activity[late]) & (first != second)
        is_contest &= bookings.came[late] < np.minimum(first, second)
        pairs.append(np.where(first < second, [early, late], [late, early])[:, is_contest])
    return Contests(*np.hstack([np.zeros((2, 0), np.int64), *pairs]))


def learn_service(
    bookings: Bookings, centres: list[Contests], candidates: list[str]
) -> tuple[Priority | None, list[ServedBy]]:
    """The plant's priority, among these attributes, and each centre's rule within one priority.

    Urgent orders tend to have early due dates, so each is judged again given the other.
    """
    keys = {"arrival": bookings.came, "due": bookings.due, "start": bookings.began}
    priority, rules = None, list[ServedBy](["arrival"]) * len(centres)
    for _ in range(2 if centres else 0):
        pairs = zip(centres, rules, strict=True)
        is_expected = np.concatenate([each.agree_with(keys[rule]) for each, rule in pairs])
        priority = _find_priority(bookings, Contests(*np.hstack(centres)), is_expected, candidates)
        # A snapshot ranks orders by one date, so the floor gets the one that explains more.
        gains = {d: [_gain(bookings, keys[d], each, priority) for each in centres] for d in DATES}
        date = max(DATES, key=lambda each: sum(gains[each]))
        rules = [date if gain else "arrival" for gain in gains[date]]
    return priority, rules


def _gain(bookings: Bookings, dates: Floats, pairs: Contests, priority: Priority | None) -> int:
    """How many more contests these dates explain than the arrivals do, or 0 if that is unclear."""
    counts = ~np.isnan(dates[pairs.winners] + dates[pairs.losers])
    if priority:
        values, codes = bookings.categories[priority.attribute]
        ranks = np.array([priority.ranks[value] for value in values])[codes]
        counts &= ranks[pairs.winners] == ranks[pairs.losers]
    by_date = pairs.agree_with(dates)
    overturned = by_date[counts & (by_date != pairs.agree_with(bookings.came))]
    is_clear = len(overturned) >= MIN_PAIRS and overturned.mean() > MIN_RIGHT
    return int(overturned.sum() - (~overturned).sum()) * is_clear


def _find_priority(
    bookings: Bookings, pairs: Contests, is_expected: Bools, candidates: list[str]
) -> Priority | None:
    """The attribute that best explains who won. `is_expected` says which wins need no reason."""
    best, most = None, 0.0
    for name in candidates:
        values, codes = bookings.categories[name]
        if not 1 < len(values) <= MOST_PRIORITIES:
            continue
        # [a, b] counts how often a went before b against the usual order, and with it.
        upsets, usual = np.zeros((2, len(values), len(values)))
        np.add.at(upsets, (codes[pairs.winners], codes[pairs.losers]), ~is_expected)
        np.add.at(usual, (codes[pairs.winners], codes[pairs.losers]), is_expected)
        ranks = _ranks(upsets, usual)
        gain = (upsets - usual.T)[ranks[:, None] < ranks].sum()
        if gain > most:
            commonest = int(ranks[np.bincount(codes).argmax()])
            by_value = dict(zip(values, ranks.tolist(), strict=True))
            best, most = Priority(attribute=name, ranks=by_value, usual_rank=commonest), gain
    return best


def _ranks(upsets: Floats, usual: Floats) -> Ints:
    """Sorts the values by how often they jump a queue, and ranks alike those that do not differ."""
    chances = upsets + usual.T
    jumps = upsets.sum(1) / (chances.sum(1) + 1) - upsets.sum(0) / (chances.sum(0) + 1)
    order, ranks, first = (-jumps).argsort(kind="stable"), np.zeros(len(jumps), np.int64), 0
    for place in range(1, len(order)):
        above, value = order[first:place], order[place]
        count = chances[above, value].sum()
        is_lower = count >= MIN_PAIRS and upsets[above, value].sum() > MIN_RIGHT * count
        ranks[value], first = ranks[above[0]] + is_lower, place if is_lower else first
    return ranks
