"""The simulated shop as a log of any size, in each format, and the log of a job shop."""

import sys
from datetime import timedelta
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import plants
import polars as pl
from msgspec.structs import replace

from floorcast.eventlog import simulate, write_log
from floorcast.eventlog.history import settled_traces

SCRATCH = TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
ZONE = "Europe/Berlin"
PLANT_NAMES = {
    "case_id": "Auftrag",
    "activity": "Vorgang",
    "timestamp": "Ende",
    "due": "Termin",
    "start_timestamp": "Beginn",
    "resource": "Maschine",
}


@cache
def orders(count=3000):
    return settled_traces(simulate(count, seed=8))


def shifted(event, shift, **changes):
    times = {n: getattr(event, n) + shift for n in ("timestamp", "start_timestamp", "due")}
    return replace(event, **times, **changes)


@cache
def events(count, joined=1):
    """In time order. Each case is `joined` of the shop's orders, end to end."""
    found, traces = [], iter(orders() * 20)
    while len(found) < count:
        case = []
        for trace in islice(traces, joined):
            shift = case[-1].timestamp - trace[0].start_timestamp if case else timedelta(-400)
            for event in trace:
                ids = {"case_id": f"WO-{len(found)}", "event_id": f"mes-{len(found) + len(case)}"}
                case.append(shifted(event, shift, final=False, **ids))
        found += [*case[:-1], replace(case[-1], final=True)]
    return sorted(found[:count], key=lambda event: event.timestamp)


def write_job_shop(path, days):
    """The tests' gear works, moved back so that a long log does not end in the future."""
    steps = plants.run(plants.PLANTS["gearworks"], seed=1, days=days).messages()
    write_log([shifted(step, timedelta(weeks=-520)) for step in steps], path)
    return len(steps)


def plant_frame(count):
    """As a German MES exports it: its own names, local times, the day first."""
    frame = pl.read_csv(log_file("csv", count), try_parse_dates=True).drop("final", "event_id")
    local = pl.col(pl.Datetime).dt.convert_time_zone(ZONE).dt.to_string("%d.%m.%Y %H:%M:%S")
    return frame.with_columns(local).rename(PLANT_NAMES)


@cache
def log_file(kind, count):
    path = FOLDER / f"{count}.{kind}"
    if kind in ("csv", "jsonl"):
        write_log(events(count), path)
    elif kind == "plant.csv":
        plant_frame(count).write_csv(path, separator=";", quote_style="always")
    elif kind == "xes":
        traces = ("".join(map(as_xes, t)) for t in settled_traces(events(count)))
        path.write_text("<log>\n" + "".join(f"<trace>{t}</trace>\n" for t in traces) + "</log>")
    else:
        frame = pl.read_csv(log_file("csv", count), try_parse_dates=True)
        naive = frame.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(None))
        frame.write_parquet(path) if kind == "parquet" else naive.write_excel(path)
    return path


def as_xes(event):
    fields = {"concept:name": event.activity, "org:resource": event.resource} | event.attributes
    tags = "".join(f'<string key="{key}" value="{value}"/>\n' for key, value in fields.items())
    time = f'<date key="time:timestamp" value="{event.timestamp.isoformat()}"/>'
    return f"<event>\n{tags}{time}\n</event>\n"
