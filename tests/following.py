"""A follower whose messages go into histories, as the engine's do, and a plant's table."""

from collections import defaultdict
from contextlib import suppress

import sqlalchemy as sql
from msgspec.structs import replace

from floorcast.eventlog import Decoder, LogFormat, MessageError
from floorcast.eventlog.history import NO_END_RULE, CaseHistory
from floorcast.stream.sources.follower import SourceFollower
from floorcast.stream.sources.settings import SourceSettings


def steps_of(events):
    """What a comparison of cases looks at. Ids and the order of equal times are left out."""
    return sorted(
        (e.case_id, e.timestamp, e.activity, str(e.start_timestamp), sorted(e.attributes.items()))
        for e in events
    )


class Followed:
    def __init__(self, state, **settings):
        self._state, self._settings = state, {"poll_seconds": 1e-6} | settings
        self.histories, self.batches = defaultdict(CaseHistory), 0
        self.follower = None
        self.restart()

    def restart(self, **changes):
        self.close()
        self._settings |= changes
        settings = SourceSettings(**self._settings)
        self.follower = SourceFollower(settings, self._state, self._deliver, self.batches)

    def close(self):
        if self.follower:
            self.follower.close()

    def deliver(self, batch):
        for _, raw in batch:
            self.sent.append(message := Decoder(LogFormat()).decode(raw))
            message, history = replace(message, backfill=None), self.histories[message.case_id]
            with suppress(MessageError):
                if not history.is_repeat(message):
                    history.add(message)

    def _deliver(self, batch, number):
        self.batches = number
        self.deliver(batch)
        return []

    def poll(self, times=1, may_fail=False):
        """The messages that it sent."""
        self.sent = []
        for _ in range(times):
            self.follower.poll(LogFormat())
            assert may_fail or not self.follower.faults
        return self.sent

    def steps(self):
        return steps_of(step for history in self.histories.values() for step in history.steps())

    def summary(self, case_id):
        return self.histories[case_id].summarise(NO_END_RULE)[0]


def execute(url, *statements, rows=None):
    engine = sql.create_engine(url, poolclass=sql.NullPool)
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(sql.text(statement), rows)
