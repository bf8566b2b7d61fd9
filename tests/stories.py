"""An engine that is fed by hand, for the tests of alerts and orders."""

from datetime import UTC, datetime, timedelta

from floorcast.eventlog import Event
from floorcast.stream import Case, Engine, EngineSettings, outlooks

MONDAY = datetime(2026, 3, 2, 8, tzinfo=UTC)
NOW = datetime(2026, 12, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
FLANGE = {"family": "Fitting", "part": "Flange", "material": "Aluminium", "quantity": 30}
FLANGE |= {"priority": "normal", "customer": "Marine", "rejected": 0}
ROUTE = ["Order Release", "Material Issue", "Sawing", "Turning", "Drilling", "Deburring"]
ROUTE += ["Final Inspection", "Packing"]


def flange(steps=3, case_id="WO", start=MONDAY, **fields):
    """The first steps of an ordinary order, two hours apart."""
    return [
        Event(case_id, name, start + 2 * n * HOUR, f"e{n}", attributes=FLANGE, **fields)
        for n, name in enumerate(ROUTE[:steps])
    ]


def traffic(start, end):
    """Other orders, which show that the feed is alive."""
    times = (start + 6 * HOUR * n for n in range(1, (end - start) // (6 * HOUR) + 1))
    return [Event(f"other {at}", "Scrapping", at, "e", final=True) for at in times]


class Story:
    def __init__(self, model, log_format=None, rules=None, **settings):
        self._new = lambda: Engine(model, EngineSettings(**settings), log_format, rules)
        self.engine, self.now, self.records, self.alerts = self._new(), NOW, {}, []
        self.floor, self.steps = None, []

    def send(self, *messages):
        step = self.engine.step(messages, self.now)
        self.records |= {case.id: case.dump() for case in step.changed}
        self.floor = self.engine.floor.dump()
        self.alerts += step.alerts
        self.steps.append(step)
        return step

    def wait(self, time):
        self.now += time
        return self.send()

    def restart(self):
        self.engine = self._new()
        self.engine.restore(self.records.values(), self.floor)
        self.send()

    def told(self, *kinds):
        return [(a.kind, a.status) for a in self.alerts if not kinds or a.kind in kinds]

    def case(self, case_id="WO"):
        return Case.load(self.records[case_id])

    def outlook(self, clock, case_id="WO"):
        return outlooks([self.case(case_id)], clock, self.engine.floor)[0]
