"""Small logs, for the tests of sampling and scoring."""

from datetime import UTC, datetime, timedelta

from floorcast.eventlog import Event

DAY_ONE = datetime(2024, 1, 1, tzinfo=UTC)


def traces_of(routes, hours=None):
    """A route has a letter a step. A case starts each hour, and takes so many hours a step."""
    return [
        [
            Event(str(case), step, DAY_ONE + timedelta(hours=case + place * pace))
            for place, step in enumerate(route)
        ]
        for case, (route, pace) in enumerate(zip(routes, hours or [1] * len(routes), strict=True))
    ]
