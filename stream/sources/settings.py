"""Which source is followed, and how closely."""

from pydantic import Field

from floorcast.eventlog.log_format import LocationSetting, LogFormat


class SourceSettings(LogFormat):
    source: LocationSetting | None = None
    """The file, folder of exports or database URL that `serve` follows. A URL needs `query`."""
    poll_seconds: float = Field(default=30, gt=0, le=86_400)
    """How often the source is read."""
    window_days: float = Field(default=14, gt=0, le=36_500)
    """How far before the newest booking a database is read again, for late and deleted rows."""
