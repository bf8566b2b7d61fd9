"""Where the open orders' dates are kept for other programs."""

from pathlib import Path

from pydantic import Field, PositiveFloat, SecretStr, field_validator

from floorcast.eventlog import LogFormat

SUFFIXES = (".csv", ".xlsx", ".parquet")


class DatesSettings(LogFormat):
    """The log's `database_password` and `decimal_comma` hold here too."""

    dates_file: Path | None = None
    """A `.csv`, `.xlsx` or `.parquet` file that is kept filled with the open orders."""
    dates_url: SecretStr | None = None
    """The database that gets them as a table. The URL often holds a password, so it is never
    shown."""
    dates_table: str = Field(
        default="floorcast_dates", pattern=r"^([A-Za-z_]\w*\.)?[A-Za-z_][A-Za-z0-9_]{0,47}$"
    )
    """The table's name, with or without its schema."""
    dates_seconds: PositiveFloat = 60
    """The time from one writing to the next."""

    @field_validator("dates_file")
    @classmethod
    def _has_a_format(cls, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in SUFFIXES:
            raise ValueError(f"must end in one of {', '.join(SUFFIXES)}")
        return path
