"""`publish` reads in the unknown zone until a worker has told the model's."""

import json

import pytest

from floorcast.eventlog import FloorcastError, LogFormat, read_log
from floorcast.eventlog.messages.dates import UNKNOWN_ZONE

STEPS = "case_id,activity,timestamp,due\nWO-1,Saw,{},{}\n"
ZONED, LOCAL = "2024-01-01T09:00:00+01:00", "2024-01-01 09:00:00"
STEP = {"case_id": "WO-1", "activity": "Saw", "timestamp": ZONED}
ORDER = {"type": "order", "case_id": "WO-1", "timestamp": ZONED}


@pytest.mark.parametrize(
    ("steps", "orders", "needs_zone"),
    [
        (STEPS.format(ZONED, ZONED), None, False),
        (STEPS.format(ZONED, "1900-01-01"), None, False),
        (None, f"case_id,due\nWO-1,{ZONED}\n", False),
        (json.dumps(ORDER), None, False),
        (STEPS.format(LOCAL, ZONED), None, True),
        (STEPS.format(ZONED, "2024-01-05"), None, True),
        (None, "case_id,due\nWO-1,2024-01-05\n", True),
        (STEPS.format(ZONED, ZONED), f"case_id,released\nWO-2,{LOCAL}\n", True),
        (json.dumps(STEP | {"drawn": LOCAL}), None, True),
        (json.dumps(ORDER | {"due": LOCAL}), None, True),
        (json.dumps({"op": "c", "after": STEP | {"timestamp": 1704099600000}}), None, True),
    ],
)
def test_a_time_with_no_offset_needs_a_zone(tmp_path, steps, orders, needs_zone):
    paths = [text and tmp_path / f"{n}.txt" for n, text in enumerate((steps, orders))]
    for path, text in zip(paths, (steps, orders), strict=True):
        if text:
            path.write_text(text)
    chosen, unknown = {"orders": paths[1], "skip_bad_rows": True}, LogFormat(timezone=UNKNOWN_ZONE)
    if needs_zone:
        with pytest.raises(FloorcastError, match="--timezone"):
            read_log(paths[0], LogFormat(**chosen), unknown)
        chosen["timezone"] = "UTC"
    assert list(read_log(paths[0], LogFormat(**chosen), unknown).messages())
