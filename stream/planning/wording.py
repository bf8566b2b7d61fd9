"""The planner's answers as lines for a terminal."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from floorcast.models.explanations.wording import visible
from floorcast.stream.planning.answers import (
    Capacity,
    OrderChange,
    Quote,
    ScenarioResult,
    Suggestions,
)

MOST_LISTED = 10


def of_capacity(capacity: Capacity) -> list[str]:
    lines = []
    for each in capacity.centres[:MOST_LISTED]:
        wait = f"they have waited {each.waited_hours:,.0f}"
        if each.total_wait_hours is not None:
            wait = f"the open orders will wait {each.total_wait_hours:,.0f}"
        lines.append(
            f"  {visible(each.centre)}: {each.waiting:,} here; {wait} working hours in all"
        )
    return ["Work centres, the longest wait first:", *lines, *capacity.notes]


def of_scenario(result: ScenarioResult, zone: ZoneInfo) -> list[str]:
    before, after = result.as_it_is, result.scenario
    return [
        f"{'':12}{'as it is':>12}{'scenario':>12}",
        f"{'open orders':12}{before.orders:12,}{after.orders:12,}",
        f"{'late orders':12}{before.late_orders:12,}{after.late_orders:12,}",
        f"{'days late':12}{before.days_late:12,.1f}{after.days_late:12,.1f}",
        *_changes("New orders", result.new_orders, zone),
        *_changes("Orders that gain", result.gains, zone),
        *_changes("Orders that lose", result.losses, zone),
        *result.notes,
    ]


def of_quote(quote: Quote, zone: ZoneInfo) -> list[str]:
    dates = {"50%": quote.p50, "80%": quote.p80, "95%": quote.p95}
    risk = quote.late_probability
    return [
        f"Route: {visible(', '.join(quote.route))}",
        *(f"{chance} sure by {_local(date, zone)}" for chance, date in dates.items()),
        *map(visible, quote.notes),
        *([] if risk is None else [f"The risk of missing the due date is {risk:.0%}."]),
        f"It adds {quote.days_lost:,.1f} days late to the other orders.",
        *_changes("Orders that it makes late", quote.made_late, zone),
    ]


def of_suggestions(found: Suggestions, is_for_order: bool) -> list[str]:
    link = ". Other orders" if is_for_order else " in all, after other orders"
    lines = [
        f"{visible(each.title)}: saves {each.days_saved:,.1f} days late{link} lose "
        f"{each.days_lost:,.1f}, and {len(each.made_late):,} of them become late."
        for each in found.suggestions
    ]
    return [*(lines or ["None of the moves that were tried saves any days late."]), *found.notes]


def _changes(heading: str, changes: Sequence[OrderChange], zone: ZoneInfo) -> list[str]:
    lines = [
        f"  {visible(each.case_id)}: {_local(each.finish, zone)}"
        + (f", {each.days:+.1f} days" if each.finish_before else "")
        for each in changes[:MOST_LISTED]
    ]
    more = [f"  and {len(changes) - MOST_LISTED:,} more"] * (len(changes) > MOST_LISTED)
    return [f"{heading}: {len(changes):,}", *lines, *more] if changes else []


def _local(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%a %Y-%m-%d %H:%M}"
