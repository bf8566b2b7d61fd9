"""Steps that a plant books by their date alone, and that so have no order within their day."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.schema import Event


class DateOnly:
    """Tells which events were booked by date alone, and when their day ends."""

    def __init__(self, log_format: LogFormat) -> None:
        self.activities = frozenset(log_format.date_only_activities)
        self._zone = ZoneInfo(log_format.timezone)

    def holds_for(self, event: Event) -> bool:
        """Such a booking begins at midnight. Some systems make it last an hour."""
        if event.activity not in self.activities:
            return False
        return (event.start_timestamp or event.timestamp).astimezone(self._zone).time() == time()

    def end_of_day(self, event: Event) -> float:
        """The plant's next midnight after the event, in epoch seconds."""
        day = event.timestamp.astimezone(self._zone).date() + timedelta(days=1)
        return datetime.combine(day, time(), self._zone).timestamp()
