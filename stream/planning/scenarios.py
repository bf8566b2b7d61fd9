"""Applies a scenario's messages to a copy of the floor."""

from collections.abc import Sequence
from dataclasses import replace as changed
from datetime import timedelta

from msgspec.structs import replace

from floorcast.eventlog import Availability, FloorcastError, Message, MessageError, Order
from floorcast.eventlog.errors import naming
from floorcast.models.explanations.given_values import listed, with_implied
from floorcast.models.floor.floor_model import FloorModel, WorkCentre
from floorcast.models.floor.jobs import RUSHED, Job, JobMaker
from floorcast.stream.engine.availability import with_message
from floorcast.stream.engine.step import Engine
from floorcast.stream.planning.messages import ExtraMachine, Rush, ScenarioMessage
from floorcast.stream.planning.situation import Situation, job_of

MAX_MACHINES = 1000
MAX_AHEAD = timedelta(731)  # A later message is taken for a mistyped year.


def with_orders(plain: Situation, messages: Sequence[ScenarioMessage], engine: Engine) -> Situation:
    """The floor once a scratch engine has taken the messages that belong to cases."""
    own = {n: each for n, each in enumerate(messages, 1) if isinstance(each, Message)}
    if not own:
        return plain
    for number, message in own.items():
        if message.timestamp > plain.clock + MAX_AHEAD:
            reason = f"{message.timestamp} is over {MAX_AHEAD.days} days ahead"
            raise FloorcastError(f"message {number}: timestamp: {reason}")
        if isinstance(message, Order) and message.case_id not in plain.rows:
            attributes = with_implied(engine.model, message.attributes)
            own[number] = replace(message, attributes=attributes)
    touched = {message.case_id for message in own.values()}
    scratch = engine.scratch([case for case in plain.cases if case.id in touched], plain.floor)
    step = scratch.step(list(own.values()), max(plain.clock, *(m.timestamp for m in own.values())))
    for each in step.rejections:
        raise FloorcastError(
            f"message {[*own][each.index]}: {MessageError(each.field, each.reason)}"
        )

    maker = JobMaker(plain.simulation.floor)
    orders = {case.id: (case, job) for case, job in zip(plain.cases, plain.jobs, strict=True)}
    for case in step.changed:
        if case.has_ended:
            orders.pop(case.id, None)
        else:
            job, row = job_of(case, maker), plain.rows.get(case.id)
            if row is not None and job.priority < plain.jobs[row].priority:
                job = _moved_up(plain, row, job)
            orders[case.id] = case, job
    for number, message in own.items():
        # A mistyped id would otherwise open a new order, and hold or close that one.
        is_new = isinstance(message, Order) and message.case_id not in plain.rows
        if is_new and not any(
            map(_describes, scratch.cases.peek(message.case_id).history().entries)
        ):
            raise FloorcastError(f"message {number}: case_id: {no_such_order(message.case_id)}")
    rows = [orders[case_id] for case_id in sorted(orders)]
    cases, jobs = [case for case, _ in rows], [job for _, job in rows]
    return changed(plain, cases=cases, jobs=jobs, plain=plain)


def with_moves(before: Situation, messages: Sequence[ScenarioMessage]) -> Situation:
    """The floor with the scenario's machines, working hours and rushed orders."""
    if all(isinstance(message, Message) for message in messages):
        return before
    simulation, jobs, known = before.simulation, before.jobs.copy(), before.floor.availability
    floor = simulation.floor
    for number, message in enumerate(messages, 1):
        with naming(f"message {number}"):
            if isinstance(message, ExtraMachine):
                floor = _with_machines(floor, message)
            elif isinstance(message, Rush):
                if (row := before.rows.get(message.case_id)) is None:
                    raise MessageError("case_id", no_such_order(message.case_id))
                jobs[row] = _moved_up(before, row, replace(before.jobs[row], priority=RUSHED))
            elif isinstance(message, Availability):
                if message.withdrawn and message.event_id not in known:
                    raise MessageError("event_id", "no availability message has this id")
                if message.resource and not message.withdrawn:
                    _centre_named(floor, message.resource, "resource")
                # It must win over those in force, which may be dated by the wall clock.
                latest = max(each.timestamp for each in (message, *known.values()))
                message = replace(message, timestamp=latest + timedelta(seconds=1))
                known = with_message(known, message, before.clock.timestamp())
    if floor is not simulation.floor:
        simulation = type(simulation)(floor)
    state = replace(before.floor, availability=known)
    return changed(before, floor=state, simulation=simulation, jobs=jobs, plain=before)


def no_such_order(case_id: str) -> str:
    return f"no open order has the id {case_id!r}"


def _moved_up(situation: Situation, row: int, job: Job) -> Job:
    """The job of an order whose priority rises now.

    Runs start in the past, where it must not push aside an order that is on the machine.
    """
    if situation.simulation.floor.centres and situation.first_waits[row] == 0:
        return job
    return replace(job, arrival=max(job.arrival, situation.clock.timestamp()))


def _describes(message: Message) -> bool:
    """Whether the message may open a case, and is more than a hold or an end."""
    return not isinstance(message, Order) or bool(
        message.attributes or message.route or message.status in (None, "released")
    )


def _centre_named(floor: FloorModel, name: str, field: str) -> WorkCentre:
    """The centre that has a machine of this name, or else the name itself."""
    if not floor.centres:
        raise MessageError(field, "the model knows no machines; train it anew to learn them")
    for centre in sorted(floor.centres, key=lambda centre: name not in centre.machines):
        if name in (*centre.machines, centre.name):
            return centre
    centres = [centre.name for centre in floor.centres]
    machines = [machine for centre in floor.centres for machine in centre.machines]
    raise MessageError(
        field,
        f"no machine or work centre at which orders queue is called {name!r}; "
        f"the centres are {listed(centres)}, and the machines {listed(machines)}",
    )


def _with_machines(floor: FloorModel, extra: ExtraMachine) -> FloorModel:
    centre = _centre_named(floor, extra.like, "like")
    if sum(len(each.machines) for each in floor.centres) + extra.count > MAX_MACHINES:
        raise MessageError("count", f"a scenario may have {MAX_MACHINES:,} machines in all")
    names = [f"{centre.name} (extra {len(centre.machines) + n + 1})" for n in range(extra.count)]
    operations = floor.operations.copy()
    for activity in centre.activities:
        own = operations[activity].machines
        if extra.like in own or extra.like not in centre.machines:
            operations[activity] = operations[activity].model_copy(update={"machines": own + names})
    off = centre.off_hours.get(extra.like if extra.like in centre.machines else centre.machines[0])
    off_hours = centre.off_hours | dict.fromkeys(names if off else (), off)
    grown = centre.model_copy(update={"machines": centre.machines + names, "off_hours": off_hours})
    centres = [grown if each is centre else each for each in floor.centres]
    return floor.model_copy(update={"operations": operations, "centres": centres})
