"""A small plant export, and ways to save it again."""

import csv
import io
from datetime import UTC, datetime

from floorcast.eventlog import Event, LogFormat, read_log

HEADER = ["Work Order", "Operation", "End Time", "Machine", "Quantity", "Weight", "Part"]
ROWS = [
    ["007", "Sägen", "2024-03-11 07:05:00", "Säge 1", "1200", "1.25", "0042"],
    ["NA", "Sägen", "2024-03-11 10:05:00", "Säge 1", "15", "1234.5", "17"],
    ["007", "Fräsen", "2024-03-12 00:12:00", "Fräse 2", "1200", "-0.5", "0042"],
    ["NA", "Qualitätsprüfung, groß", "2024-03-13 15:12:00", "Prüfplatz", "15", "2", "17"],
]
EVENTS = [
    Event(
        case,
        activity,
        datetime.fromisoformat(at).replace(tzinfo=UTC),
        resource=machine,
        attributes={"Quantity": int(quantity), "Weight": float(weight), "Part": part},
    )
    for case, activity, at, machine, quantity, weight, part in ROWS
]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def read(folder, content, name="log.csv", learned=None, **settings):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, LogFormat(**settings), learned)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
