"""Learns a log's floor as training would, but with no network."""

from collections.abc import Collection

from floorcast.eventlog import Calendar, Log, hindsight_attributes
from floorcast.eventlog.calendar import Timetable
from floorcast.eventlog.vocabulary import Vocabulary
from floorcast.eventlog.week import shifts_around
from floorcast.eventlog.working_time import WorkingTime
from floorcast.models.floor.floor_model import FloorModel
from floorcast.models.floor.settings import FloorSettings
from floorcast.training.ends import training_ends
from floorcast.training.floor.centres import learn_floor
from floorcast.training.working_hours import learn_working_hours


def floor_of(
    log: Log,
    calendar: Calendar | None,
    keep_attributes: Collection[str],
    settings: FloorSettings | None,
) -> FloorModel:
    """The log's floor. It has no weights, since those need a model to compare it with."""
    traces, zone, settings = log.traces(), log.format.timezone, settings or FloorSettings()
    unfinished = training_ends(traces, log.format, calendar)[0].unfinished
    left_out = hindsight_attributes(traces, unfinished, zone).keys() - set(keep_attributes)
    vocabulary = Vocabulary.learn(traces, left_out)
    settings.check_activities(set(log.frame["activity"]))
    settings.check_priority(vocabulary.steady)
    if calendar:
        timetable = calendar.timetable(zone)
    else:
        closed = learn_working_hours(traces, zone, None).closed_hours
        timetable = Timetable(shifts_around(closed), zone)
    hours = WorkingTime(timetable)
    return learn_floor(traces, unfinished, log.release_times(), vocabulary, hours, settings)
