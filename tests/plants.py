"""Job shops whose truth is known, to judge the floor that floorcast learns from their logs.

    plain = run(PLANTS["gearworks"], seed=1)
    log = plain.messages(until=day(200))
    slipped = run(PLANTS["gearworks"], seed=1, changes=[Down("Hobber 1", day(200), day(207))])
    slipped.finishes["G-10900"] - plain.finishes["G-10900"]

Everything random is drawn before the shop runs, for each order and each machine by itself. So a
change alters nothing before its start, and no work time after it. It sends no message of its own,
though an added order books its steps. Fewer `days` give the same past.
Times are UTC. Inside the simulation they are whole seconds since `ORIGIN`.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import count
from random import Random
from typing import NamedTuple

import simpy

from floorcast.eventlog import Calendar, Event, Order

ORIGIN = datetime(2024, 1, 1, tzinfo=UTC)  # A Monday.
HOUR, DAY = 3600, 86400
DAYS_TO_EMPTY = 300
ONE_SHIFT, TWO_SHIFTS = (7, 15), (6, 22)
PRIORITY_SHARES = (0.15, 0.6, 0.25)
PRIORITY_LEAD_TIMES = (0.6, 1, 1.4)


def day(number):
    """So many days after the first Monday began. Day 5 is a Saturday."""
    return ORIGIN + timedelta(days=number)


def _seconds(moment):
    return round((moment - ORIGIN).total_seconds())


def _moment(seconds):
    return ORIGIN + timedelta(seconds=seconds)


class Centre(NamedTuple):
    """Like machines with one queue. Give either `load` or `hours`."""

    name: str
    activities: tuple[str, ...]
    machines: int | None = 1
    """None where nothing queues: an office or a subcontractor."""
    load: float | None = None
    """Work times are scaled to fill this share of its shifts, before setups and breakdowns."""
    hours: float | None = None
    """The mean time of a step or a batch, whatever the article and the lot size."""
    setup: float = 0
    """The hours that a change of family adds. They lie between the step's start and its end."""
    batch: int = 1
    """A free machine takes up to this many of the waiting orders together."""
    unattended: bool = False
    """It is loaded during a shift, and then runs on through nights and weekends."""
    breakdowns: tuple[float, float] | None = None
    """The mean days between a machine's failures, and the mean days of a repair."""
    shift: tuple[int, int] | None = None
    """Its hours, where they are not the plant's."""

    @property
    def resources(self):
        if self.machines is None:
            return [self.name]
        return [f"{self.name} {number}" for number in range(1, self.machines + 1)]


class Columns(NamedTuple):
    """What a plant's export calls things. With no `family`, only the article tells it."""

    article: str
    lot_size: str
    priority: str
    family: str | None = None


class Plant(NamedTuple):
    name: str
    serves_by: str
    """`arrival`, `priority`, `due` or `start`. Only under `priority` does its column count."""
    shift: tuple[int, int]
    """The hours at which it opens and closes, Monday to Friday."""
    orders_a_day: float
    lead_days: float
    """What sales promises for a usual order, in calendar days."""
    centres: tuple[Centre, ...]
    routes: dict[str, str]
    """Each family's activities, with commas between. Half of its articles skip one with a `?`."""
    columns: Columns
    priorities: tuple
    """The three values of the priority column, the most urgent first."""
    distractions: dict[str, tuple]
    """Columns that cause nothing, and their values."""
    rework: dict[str, tuple[float, str]] = {}  # noqa: RUF012
    """The share of lots that fail at an activity, and the steps that those then take."""
    swing: float = 0.6
    """Every few weeks, each family's demand moves to within this share of its mean."""
    held_share: float = 0.01
    spread: float = 0.25
    """The standard deviation of the logarithm of a work time."""

    @property
    def calendar(self):
        return Calendar(shifts=("{:02}:00-{:02}:00".format(*self.shift),), timezone="UTC")

    def centre_of(self, activity):
        return next(centre for centre in self.centres if activity in centre.activities)


class Down(NamedTuple):
    """A machine, or each of a centre's, is out of work. A job that is on it stays there."""

    where: str
    start: datetime
    end: datetime


class ExtraShift(NamedTuple):
    """A machine, or each of a centre's, works extra unless it is broken."""

    where: str
    start: datetime
    end: datetime


class Rush(NamedTuple):
    """The order takes the top priority or, in a plant that has none, the head of each queue."""

    case_id: str
    start: datetime


class AddedOrder(NamedTuple):
    """What is left as None is drawn, as for any order."""

    case_id: str
    start: datetime
    article: str | None = None
    lot_size: int | None = None


class Article(NamedTuple):
    name: str
    family: str
    share: float
    """Of its family's orders."""
    usual_lot: int
    route: list[str]
    hours: dict[str, float]
    """For the usual lot, by activity."""


class Job(NamedTuple):
    """A step as it was drawn."""

    activity: str
    hours: float
    held_days: float
    """The order is on hold for this long before it joins the queue."""


class PlantOrder(NamedTuple):
    case_id: str
    released: datetime
    due: datetime
    family: str
    rank: int
    """Its place in the plant's `priorities`."""
    attributes: dict
    plan: list[tuple[str, float]]
    """The activities and hours that the ERP planned, with no rework and no chance."""
    jobs: list[Job]


class TrueStep(NamedTuple):
    case_id: str
    activity: str
    centre: str
    resource: str
    arrival: datetime
    start: datetime
    end: datetime
    final: bool


class Hold(NamedTuple):
    case_id: str
    start: datetime
    end: datetime


@dataclass
class PlantRun:
    """What truly happened, up to the end of the last order."""

    plant: Plant
    last_day: datetime
    """No order is drawn after this, so the shop then only empties."""
    orders: dict[str, PlantOrder]
    breakdowns: list[Down]
    steps: list[TrueStep] = field(default_factory=list)
    """In the order of their ends."""
    holds: list[Hold] = field(default_factory=list)

    @cached_property
    def finishes(self):
        return {step.case_id: step.end for step in self.steps if step.final}

    def open_orders(self, at):
        return [id for id, order in self.orders.items() if order.released <= at < self.finishes[id]]

    def queues(self, at):
        """How many orders wait at each centre."""
        return Counter(step.centre for step in self.steps if step.arrival <= at < step.start)

    def waiting(self, since=ORIGIN, until=None, case_ids=None):
        """The elapsed hours that orders wait at each centre in this span, the most first."""
        case_ids = set(self.orders if case_ids is None else case_ids)
        hours = Counter({centre.name: 0 for centre in self.plant.centres})
        for step in self.steps:
            if step.case_id in case_ids:
                wait = min(step.start, until or step.start) - max(step.arrival, since)
                hours[step.centre] += max(wait.total_seconds(), 0) / HOUR
        return dict(hours.most_common())

    def messages(self, until=None, *, starts=True, resources=True, orders=False):
        """The log up to a moment, or up to the last day. `write_log` makes a file of it.

        With `orders`, the ERP also tells of each release, with its route, and of each hold.
        """
        messages = list(self._order_messages()) if orders else []
        messages += [
            Event(
                step.case_id,
                step.activity,
                step.end,
                event_id=f"booking-{number}",
                resource=step.resource if resources else None,
                start_timestamp=step.start if starts else None,
                due=self.orders[step.case_id].due,
                final=step.final,
                attributes=dict(self.orders[step.case_id].attributes),
            )
            for number, step in enumerate(self.steps, 1)
        ]
        known = [message for message in messages if message.timestamp <= (until or self.last_day)]
        return sorted(known, key=lambda message: message.timestamp)

    def _order_messages(self):
        for id, order in self.orders.items():
            route = [activity for activity, _ in order.plan]
            yield Order(id, order.released, order.due, "released", route, dict(order.attributes))
        for hold in self.holds:
            yield Order(hold.case_id, hold.start, status="held")
            yield Order(hold.case_id, hold.end, status="released")


def run(plant, seed=0, days=365, changes=()):
    """Takes orders for so many days, from an empty shop, and works until all are done."""
    catalogue = articles(plant)
    arrivals = _arrivals(plant, catalogue, seed, days)
    arrivals += [change for change in changes if isinstance(change, AddedOrder)]
    orders = {new.case_id: _draw_order(plant, catalogue, seed, new) for new in arrivals}
    names = {*orders, *(name for c in plant.centres for name in (c.name, *c.resources))}
    if unknown := {change[0] for change in changes} - names:
        raise ValueError(f"{plant.name} has no machine, centre or order called {unknown}")
    horizon = days + DAYS_TO_EMPTY
    result = PlantRun(plant, day(days), orders, list(_breakdowns(plant, seed, horizon)))
    _Shop(result, changes, horizon).env.run()
    return result


def run_with_future_of(other, past, since, until):
    """The past up to `since`, and then another run's orders and breakdowns up to `until`."""
    orders = {id: each for id, each in past.orders.items() if each.released < since}
    for id, each in other.orders.items():
        if since <= each.released < until:
            orders[f"other {id}"] = each._replace(case_id=f"other {id}")
    breakdowns = [each for each in past.breakdowns if each.start < since]
    breakdowns += [each for each in other.breakdowns if each.start >= since]
    result = PlantRun(past.plant, until, orders, breakdowns)
    _Shop(result, (), (until - ORIGIN).days + DAYS_TO_EMPTY).env.run()
    return result


def articles(plant):
    """By name. They are the same for every seed, so that seeds are other years of one plant."""
    random, catalogue = Random(plant.name), {}
    for family, route in plant.routes.items():
        for share in (0.35, 0.25, 0.2, 0.12, 0.08):
            name = f"{family[:2].upper()}-{100 + len(catalogue) * 10 + random.randrange(10)}"
            steps = [s for s in route.split(", ") if not s.endswith("?") or random.random() < 0.5]
            steps = [step.removesuffix("?") for step in steps]
            sizes = {a: random.uniform(0.5, 1.5) for c in plant.centres for a in c.activities}
            lot = random.choice((10, 25, 40, 100, 250))
            catalogue[name] = Article(name, family, share, lot, steps, sizes)

    daily_work = Counter()
    for article in catalogue.values():
        orders = plant.orders_a_day * article.share / len(plant.routes)
        visits = [(activity, 1) for activity in article.route]
        for activity in article.route:
            if activity in plant.rework:
                share, steps = plant.rework[activity]
                visits += [(step, share) for step in steps.split(", ")]
        for activity, share in visits:
            daily_work[plant.centre_of(activity).name] += orders * share * article.hours[activity]
    for centre in plant.centres:
        opens, closes = centre.shift or plant.shift
        for article in catalogue.values():
            for activity in centre.activities:
                if centre.load:
                    capacity = centre.machines * (closes - opens)
                    article.hours[activity] *= centre.load * capacity / daily_work[centre.name]
                else:
                    article.hours[activity] = centre.hours
    return catalogue


def _arrivals(plant, catalogue, seed, days):
    random = Random(f"{plant.name}/{seed}/demand")
    opens, closes = plant.shift
    demand, changes_on, arrivals = {}, dict.fromkeys(plant.routes, 0), []
    for today in (number for number in range(days) if number % 7 < 5):
        for family in plant.routes:
            if today >= changes_on[family]:
                demand[family] = 1 + random.uniform(-plant.swing, plant.swing)
                changes_on[family] = today + random.randint(14, 42)
        weights = [demand[article.family] * article.share for article in catalogue.values()]
        an_hour = plant.orders_a_day * sum(weights) / len(plant.routes) / (closes - opens)
        hour = opens
        while (hour := hour + random.expovariate(an_hour)) < closes:
            case_id = f"{plant.name[0].upper()}-{10001 + len(arrivals)}"
            [article] = random.choices(list(catalogue), weights)
            arrivals.append(AddedOrder(case_id, _moment(today * DAY + int(hour * HOUR)), article))
    return arrivals


def _draw_order(plant, catalogue, seed, new):
    random = Random(f"{plant.name}/{seed}/{new.case_id}")

    def chance(spread):
        return random.lognormvariate(-(spread**2) / 2, spread)  # Its mean is 1.

    article = catalogue[new.article or random.choice(list(catalogue))]
    drawn_lot = max(round(article.usual_lot * chance(0.5)), 1)
    lot = new.lot_size or drawn_lot
    [rank] = random.choices(range(3), PRIORITY_SHARES)
    values = (article.name, lot, plant.priorities[rank], article.family)
    attributes = {name: value for name, value in zip(plant.columns, values, strict=True) if name}
    attributes |= {name: random.choice(values) for name, values in plant.distractions.items()}

    def planned(activity):
        by_lot = 0.25 + 0.75 * lot / article.usual_lot if plant.centre_of(activity).load else 1
        return article.hours[activity] * by_lot

    route = []
    for activity in article.route:
        share, steps = plant.rework.get(activity, (0, ""))
        route += [activity, *steps.split(", ")] if random.random() < share else [activity]
    held_at = random.randrange(1, len(route)) if random.random() < plant.held_share else None
    jobs = []
    for position, activity in enumerate(route):
        # An oven follows a programme, so its time hardly varies.
        spread = 0.03 if plant.centre_of(activity).batch > 1 else plant.spread
        held_days = random.uniform(14, 49) if position == held_at else 0
        jobs.append(Job(activity, planned(activity) * chance(spread), held_days))

    lead_days = plant.lead_days * random.uniform(0.6, 1.4)
    lead_days *= PRIORITY_LEAD_TIMES[rank] if plant.serves_by == "priority" else 1
    first = int(_seconds(new.start) / DAY + lead_days)
    due_day = next(number for number in count(first) if number % 7 < 5)
    due = day(due_day) + timedelta(hours=plant.shift[1])
    plan = [(activity, planned(activity)) for activity in article.route]
    return PlantOrder(new.case_id, new.start, due, article.family, rank, attributes, plan, jobs)


def _breakdowns(plant, seed, horizon):
    for centre in plant.centres:
        for machine in centre.resources if centre.breakdowns else ():
            random, now = Random(f"{plant.name}/{seed}/{machine}"), 0
            between, repair = centre.breakdowns
            while (fails := now + random.expovariate(1 / between)) < horizon:
                now = fails + random.expovariate(1 / repair)
                yield Down(machine, _moment(int(fails * DAY)), _moment(int(now * DAY)))


def _shifts(shift, horizon):
    opens, closes = (hour * HOUR for hour in shift)
    return [(n * DAY + opens, n * DAY + closes) for n in range(horizon) if n % 7 < 5]


class _OpenHours:
    """The time that lies in one of the `open` spans, and in none of the `closed` ones."""

    def __init__(self, open, closed):
        edges = Counter()
        for weight, spans in ((1, open), (-len(open), closed)):
            for start, end in spans:
                edges[start] += weight
                edges[end] -= weight
        self.starts, self.ends, level = [], [], 0
        for at, change in sorted(edges.items()):
            if (level > 0) != (level + change > 0):
                (self.ends if level > 0 else self.starts).append(at)
            level += change

    def next_open(self, now):
        return max(now, self.starts[bisect_right(self.ends, now)])

    def after(self, now, hours):
        left = max(round(hours * HOUR), 1)
        for span in count(bisect_right(self.ends, now)):
            now = max(now, self.starts[span])
            if now + left <= self.ends[span]:
                break
            left -= self.ends[span] - now
        return now + left


class _Waiting(NamedTuple):
    order: PlantOrder
    job: Job
    done: simpy.Event


class _Shop:
    """Each order and each machine is a process. It writes what happens into the result."""

    def __init__(self, result, changes, horizon):
        self.env, self.result, self.plant = simpy.Environment(), result, result.plant
        self.rushed = {c.case_id: _seconds(c.start) for c in changes if isinstance(c, Rush)}
        self.queues = {centre.name: [] for centre in self.plant.centres}
        self.called = {centre.name: self.env.event() for centre in self.plant.centres}
        self.office = _OpenHours(_shifts(self.plant.shift, horizon), [])
        self.manned, self.running = {}, {}
        for centre in self.plant.centres:
            for machine in centre.resources:
                self._set_hours(centre, machine, [*result.breakdowns, *changes], horizon)
                if centre.machines:
                    self.env.process(self._serve(centre, machine))
        for order in result.orders.values():
            self.env.process(self._make(order))

    def _set_hours(self, centre, machine, changes, horizon):
        def spans(kind):
            own = (c for c in changes if isinstance(c, kind) and c.where in (machine, centre.name))
            return [(_seconds(change.start), _seconds(change.end)) for change in own]

        shifts = _shifts(centre.shift or self.plant.shift, horizon)
        self.manned[machine] = _OpenHours(shifts + spans(ExtraShift), spans(Down))
        always = _OpenHours([(0, horizon * DAY)], spans(Down))
        self.running[machine] = always if centre.unattended else self.manned[machine]

    def _make(self, order):
        env = self.env
        yield env.timeout(_seconds(order.released))
        for position, job in enumerate(order.jobs, 1):
            if job.held_days:
                lifted = self.office.next_open(env.now + round(job.held_days * DAY))
                self.result.holds.append(Hold(order.case_id, _moment(env.now), _moment(lifted)))
                yield env.timeout(lifted - env.now)
            centre, arrival = self.plant.centre_of(job.activity), env.now
            if centre.machines:
                self.queues[centre.name].append(waiting := _Waiting(order, job, env.event()))
                self.called[centre.name].succeed()
                self.called[centre.name] = env.event()
                resource, start = yield waiting.done
            else:
                resource, start = centre.name, self.manned[centre.name].next_open(env.now)
                yield env.timeout(self.running[resource].after(start, job.hours) - env.now)
            names = (order.case_id, job.activity, centre.name, resource)
            times = map(_moment, (arrival, start, env.now))
            self.result.steps.append(TrueStep(*names, *times, position == len(order.jobs)))

    def _serve(self, centre, machine):
        env, queue, family = self.env, self.queues[centre.name], None
        while True:
            if not queue:
                yield self.called[centre.name]
            elif (start := self.manned[machine].next_open(env.now)) > env.now:
                yield env.timeout(start - env.now)
            else:
                batch = sorted(queue, key=self._rank)[: centre.batch]  # Ties go by arrival.
                queue[:] = [other for other in queue if all(other is not own for own in batch)]
                order, job, _ = batch[0]
                hours = job.hours + (centre.setup if order.family != family else 0)
                family = order.family
                yield env.timeout(self.running[machine].after(start, hours) - start)
                for waiting in batch:
                    waiting.done.succeed((machine, start))

    def _rank(self, waiting):
        order = waiting.order
        if order.case_id in self.rushed and self.rushed[order.case_id] <= self.env.now:
            return 0
        if self.plant.serves_by == "due":
            return order.due.timestamp()
        ranks = {"priority": order.rank, "arrival": 1, "start": order.released.timestamp()}
        return ranks[self.plant.serves_by]


_PLANTS = (
    # The plainest: first come, first served, and nothing but queues.
    Plant(
        "turnery",
        serves_by="arrival",
        shift=TWO_SHIFTS,
        orders_a_day=9,
        lead_days=11,
        centres=(
            Centre("Saw", ("Cut off",), 1, load=0.7),
            Centre("Lathe", ("Turn",), 4, load=0.88),
            Centre("Mill", ("Mill",), 2, load=0.88),
            Centre("Drill", ("Drill",), 2, load=0.85),
            Centre("Grinder", ("Grind",), 1, load=0.85),
            Centre("Bench", ("Deburr",), 2, load=0.6),
            Centre("Dispatch", ("Pack",), 1, load=0.5),
        ),
        routes={
            "Pins": "Cut off, Turn, Grind, Pack",
            "Flanges": "Cut off, Turn, Drill, Mill?, Deburr, Pack",
            "Blocks": "Cut off, Mill, Drill, Deburr, Pack",
            "Axles": "Cut off, Turn, Mill, Drill?, Grind, Deburr, Pack",
        },
        columns=Columns("part_no", "qty", "abc_class"),
        priorities=("A", "B", "C"),
        distractions={"customer": ("Arden", "Brandt", "Corvo", "Dahl"), "drawing_rev": (1, 2, 3)},
        held_share=0,
    ),
    # A priority column, an office, a subcontractor, rework and breakdowns.
    Plant(
        "gearworks",
        serves_by="priority",
        shift=TWO_SHIFTS,
        orders_a_day=8,
        lead_days=12,
        centres=(
            Centre("Planning", ("Release",), None, hours=1.5),
            Centre("Lathe", ("Turning",), 3, load=0.87, breakdowns=(60, 1.5)),
            Centre("Hobber", ("Hobbing",), 2, load=0.87, breakdowns=(50, 2)),
            Centre("Broach", ("Broaching",), 1, load=0.82),
            Centre("Hardening Ltd", ("Hardening",), None, hours=24),
            Centre("Grinder", ("Grinding",), 3, load=0.88, breakdowns=(60, 1.5)),
            Centre("Gauge", ("Inspection",), 2, load=0.75),
            Centre("Shipping", ("Shipping",), 1, load=0.5),
        ),
        routes={
            "Spur": "Release, Turning, Hobbing, Broaching?, Inspection, Shipping",
            "Helical": "Release, Turning, Hobbing, Hardening, Grinding, Inspection, Shipping",
            "Shaft": "Release, Turning, Hardening?, Grinding, Inspection, Shipping",
            "Coupling": "Release, Turning, Broaching, Grinding?, Inspection, Shipping",
        },
        columns=Columns("article", "lot size", "urgency", "product group"),
        priorities=("express", "standard", "stock"),
        distractions={"sales rep": ("Ito", "Khan", "Lund"), "export": (True, False)},
        rework={"Inspection": (0.1, "Grinding, Inspection")},
    ),
    # One shift, service by due date, long setups, and two activities on one machine.
    Plant(
        "sheetmetal",
        serves_by="due",
        shift=ONE_SHIFT,
        orders_a_day=10,
        lead_days=10,
        centres=(
            Centre("Office", ("Nesting",), None, hours=2),
            Centre("Laser", ("Laser cutting",), 2, load=0.76, setup=0.3, breakdowns=(45, 1)),
            Centre("Punch", ("Punching",), 1, load=0.76, setup=0.6),
            Centre("Press brake", ("Bending", "Hemming"), 3, load=0.68, setup=0.8),
            Centre("Welder", ("Welding",), 3, load=0.87),
            Centre("Booth", ("Powder coating",), 1, load=0.64, setup=0.5),
            Centre("Assembly", ("Assembly", "Packing"), 3, load=0.85),
        ),
        routes={
            "Cabinet": "Nesting, Laser cutting, Bending, Welding, Powder coating, Assembly",
            "Bracket": "Nesting, Laser cutting, Bending, Powder coating?, Packing",
            "Panel": "Nesting, Punching, Bending, Hemming, Powder coating, Packing",
            "Frame": "Nesting, Laser cutting, Welding, Assembly?, Packing",
            "Duct": "Nesting, Punching?, Laser cutting, Hemming, Welding?, Packing",
        },
        columns=Columns("Item", "Pieces", "Customer tier", "Item group"),
        priorities=("gold", "silver", "bronze"),
        distractions={"RAL": (7035, 9005, 5010), "Order value": tuple(range(200, 9000, 37))},
    ),
    # Batch ovens, of which one runs through nights and weekends. Priorities are numbers.
    Plant(
        "ceramics",
        serves_by="priority",
        shift=ONE_SHIFT,
        orders_a_day=8,
        lead_days=14,
        centres=(
            Centre("Press", ("Pressen",), 3, load=0.75, setup=0.5),
            Centre("Trockner", ("Trocknen",), 1, hours=3.5, batch=4),
            Centre("Fraese", ("Gruenbearbeitung",), 2, load=0.85),
            Centre("Ofen", ("Sintern",), 2, hours=30, batch=8, unattended=True),
            Centre("Schleifmaschine", ("Schleifen",), 3, load=0.87, breakdowns=(70, 2)),
            Centre("Glasur", ("Glasieren",), 1, load=0.8),
            Centre("Pruefplatz", ("Pruefen", "Verpacken"), 2, load=0.75),
        ),
        routes={
            "Isolator": "Pressen, Trocknen, Glasieren, Sintern, Pruefen, Verpacken",
            "Dichtring": "Pressen, Sintern, Schleifen, Pruefen, Verpacken",
            "Duese": "Pressen, Trocknen, Gruenbearbeitung, Sintern, Schleifen?, Pruefen, Verpacken",
            "Rohr": "Pressen, Trocknen, Gruenbearbeitung?, Sintern, Schleifen, Verpacken",
        },
        columns=Columns("Artikel", "Losgroesse", "Dringlichkeit"),
        priorities=(9, 5, 1),
        distractions={"Werk": (1000,), "Disponent": (11, 12, 17), "Charge": tuple(range(400))},
        rework={"Pruefen": (0.06, "Schleifen, Pruefen")},
    ),
    # Long routes that return to their machines, by due date, with a batch press.
    Plant(
        "circuits",
        serves_by="due",
        shift=TWO_SHIFTS,
        orders_a_day=6.5,
        lead_days=12,
        centres=(
            Centre("CAM", ("Tooling",), None, hours=4),
            Centre("Imager", ("Expose", "Solder mask"), 3, load=0.82, setup=0.3),
            Centre("Etch line", ("Etch",), 2, load=0.9, breakdowns=(40, 1)),
            Centre("Lamination press", ("Laminate",), 1, hours=9, batch=3),
            Centre("Driller", ("Drill", "Rout"), 3, load=0.92),
            Centre("Plating line", ("Plate",), 1, load=0.88),
            Centre("Gold finisher", ("Gold finish",), None, hours=20),
            Centre("Prober", ("Test",), 2, load=0.88),
        ),
        routes={
            "Single": "Tooling, Expose, Etch, Drill, Solder mask, Rout, Test",
            "Double": "Tooling, Drill, Plate, Expose, Etch, Solder mask, Gold finish?, Rout, Test",
            "Multilayer": "Tooling, Expose, Etch, Laminate, Drill, Plate, Expose, Etch, "
            "Solder mask, Gold finish?, Rout, Test",
            "Flex": "Tooling, Expose, Etch, Test, Laminate, Expose?, Rout, Test",
        },
        columns=Columns("sku", "panels", "account_type", "technology"),
        priorities=("key", "regular", "new"),
        distractions={"mask_colour": ("green", "blue", "black"), "po_line": tuple(range(1, 9))},
        rework={"Etch": (0.04, "Expose, Etch")},
    ),
    # Noisy work, long breakdowns, many holds, and mills that work longer than the rest.
    Plant(
        "toolroom",
        serves_by="arrival",
        shift=ONE_SHIFT,
        orders_a_day=7,
        lead_days=22,
        centres=(
            Centre("Design", ("Programming",), None, hours=5),
            Centre("DMU", ("Roughing", "Finishing"), 3, 0.84, breakdowns=(70, 4), shift=TWO_SHIFTS),
            Centre("Furnace", ("Annealing",), 1, hours=14, batch=5, unattended=True),
            Centre("Wire EDM", ("Wire cutting",), 2, load=0.8, breakdowns=(90, 4)),
            Centre("Sinker", ("Sinking",), 1, load=0.68, setup=1),
            Centre("Coater", ("Coating",), None, hours=20),
            Centre("Fitter", ("Polishing", "Fitting"), 4, load=0.85),
            Centre("CMM", ("Measuring",), 1, load=0.75),
        ),
        routes={
            "Insert": "Programming, Roughing, Annealing, Finishing, Sinking, Polishing, Measuring",
            "Punch": "Programming, Roughing, Annealing, Wire cutting, Coating?, Measuring",
            "Fixture": "Programming, Roughing, Finishing, Wire cutting?, Fitting, Measuring",
            "Repair": "Measuring, Sinking?, Finishing, Polishing, Fitting",
        },
        columns=Columns("Material", "Order quantity", "MRP group"),
        priorities=("Z1", "Z2", "Z3"),
        distractions={"Cost centre": (4100, 4200, 4710), "Created by": ("AMEYER", "JSILVA")},
        rework={"Measuring": (0.12, "Fitting, Measuring")},
        held_share=0.03,
        spread=0.45,
    ),
)
PLANTS = {plant.name: plant for plant in _PLANTS}
