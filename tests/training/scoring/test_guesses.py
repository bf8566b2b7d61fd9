from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import astuple

from floorcast.eventlog import read_log
from floorcast.stream import Engine
from floorcast.training.examples import History
from floorcast.training.scoring import Outcomes, guesses, served


def test_what_is_scored_is_what_the_engine_sends(model, shop_log, monkeypatch):
    monkeypatch.setattr(guesses, "BATCH_EVENTS", 7)  # so that some batches ask for nothing
    log = read_log(shop_log)
    traces = log.traces()
    history = History.of(traces, [not trace[-1].final for trace in traces])
    outcomes = Outcomes(history, np.arange(200, 260, 5))
    scored = served(model, outcomes)

    predictions = Engine(model).step(list(log.events()), datetime.now(UTC)).predictions
    by_event = {(each.case_id, each.position): each for each in predictions}
    sent = [by_event[outcomes.traces[trace][0].case_id, at] for trace, at in outcomes.prefixes()]
    assert scored.next_activity == [each.next_activities[0].activity for each in sent]
    assert scored.routes == [each.suffix for each in sent]
    for seconds, field in (
        (scored.next_seconds, "next_event_seconds"),
        (scored.remaining_seconds, "remaining_seconds"),
    ):
        expected = np.array([astuple(getattr(each, field)) for each in sent])
        assert seconds == pytest.approx(expected, abs=0.002)
