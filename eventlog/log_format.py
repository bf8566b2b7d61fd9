"""How a plant spells its events, in logs and in live messages alike."""

from os import PathLike
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    field_validator,
)

from floorcast.eventlog.location import DatabaseUrl, Location, locate
from floorcast.eventlog.messages.schema import Status

Role = Literal[
    "case_id", "activity", "timestamp", "event_id", "resource", "start_timestamp", "due", "final"
]
ROLES: tuple[Role, ...] = get_args(Role)
REQUIRED_ROLES = ROLES[:3]
TIME_ROLES: tuple[Role, ...] = ("timestamp", "start_timestamp", "due")

OrderField = Literal[
    "case_id", "timestamp", "due", "status", "route", "activity", "sequence", "step_status"
]
ORDER_FIELDS: tuple[OrderField, ...] = get_args(OrderField)
RoutingField = Literal[
    "resource",
    "quantity",
    "base_quantity",
    "hours",
    "minutes",
    "setup_hours",
    "setup_minutes",
    "run_hours",
    "run_minutes",
    "piece_hours",
    "piece_minutes",
    "piece_seconds",
]
"""What an operation's row may plan. A time's field also says its unit and what it is for."""
ROUTING_FIELDS: tuple[RoutingField, ...] = get_args(RoutingField)
OrderSetting = Literal[OrderField, RoutingField]

AttributeType = Literal["number", "boolean", "date", "text"]

_TABLES = ("columns", "attribute_paths", "attribute_types", "order_columns", "order_statuses")
_OF_ONE_SOURCE = (
    *("orders", "orders_sheet", "encoding", "sheet"),
    *("query", "orders_query", "database_password", "changed_column"),
)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; try one like Europe/Berlin") from None
    return name


def _location(given: object) -> Location:
    if not isinstance(given, str | PathLike | DatabaseUrl):
        raise ValueError("give a file, a folder or a database's URL")
    return locate(given)


ZoneName = Annotated[str, AfterValidator(_known_zone)]
LocationSetting = Annotated[Location, PlainValidator(_location), PlainSerializer(str, str)]


class EndQuantity(BaseModel):
    """A case ends once its bookings of `activity` add up to `share` of what was ordered."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    activity: str
    """The step whose bookings are added up, such as Packing."""
    done: str
    """The attribute that holds a booking's quantity."""
    ordered: str
    """The attribute that holds the quantity that was ordered."""
    share: float = Field(default=1, gt=0)
    """The part of the ordered quantity that ends the case."""


class LogFormat(BaseModel):
    """The settings for reading a plant's data, whether the user chose them or a log showed."""

    timezone: ZoneName = "UTC"
    """The zone of timestamps that have no offset."""
    day_first: bool | None = None
    """Whether 04/03/2024 is in March. Unset, the log's other dates must tell."""
    decimal_comma: bool | None = None
    """Whether 1,250 is less than two. Unset, the log's other numbers must tell."""
    clock_seconds: bool = False
    """Whether 1234, as a time of day apart from its date, is 00:12:34. A log may show it."""
    columns: dict[Role, str] = {}
    """The column, or the dotted path in a JSON message, that holds each field of an event."""
    attribute_paths: dict[str, str] = {}
    """Attributes by name, each with the column or dotted path that holds it."""
    attribute_types: dict[str, AttributeType] = {}
    """What an attribute holds, where its values should not decide: `number`, `boolean`, `date` or
    `text`."""
    lifecycle_column: str | None = None
    """The column that says whether a row is a step's start or its completion."""
    activity_separator: str | None = Field(default=None, min_length=1)
    """What stands between operation and resource in a name such as `Turning - Machine 4`."""
    date_only_activities: list[str] = []
    """The activities that are booked by date alone. Unless set, they are found in the log."""
    end_activities: list[str] = []
    """Activities that end a case, as `final` does."""
    end_quantity: EndQuantity | None = None
    """Ends a case once the quantity that was ordered has been booked."""
    order_columns: dict[OrderSetting, str] = {}
    """The column of the orders file that holds each field, or "" if none does."""
    order_statuses: dict[str, Status] = {}
    """What the plant's own words for a status mean in the orders file."""
    orders: LocationSetting | None = None
    """An ERP's orders, to be read with the log: a file, a folder of exports or a database."""
    query: str | None = Field(default=None, exclude=True)
    """The SELECT that gives the log's rows, where the log is a database's URL."""
    orders_query: str | None = Field(default=None, exclude=True)
    """The SELECT that gives the orders. Without `orders`, it runs in the log's database."""
    database_password: SecretStr | None = Field(default=None, exclude=True)
    """The password for a database whose URL has a user and no password."""
    changed_column: str | None = Field(default=None, exclude=True)
    """The query's column that says when a row was last written, or "" if none does. Unset, it is
    found by its name."""
    orders_sheet: str | None = None
    """The sheet of a workbook that holds the orders."""
    encoding: str | None = None
    """A text file's encoding. Unset, it is detected."""
    sheet: str | None = None
    """The sheet of a workbook that holds the log."""
    skip_bad_rows: bool = False
    """Whether to leave out rows that are no valid event, where the log would be refused."""

    @field_validator("encoding")
    @classmethod
    def _is_text(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding; try one like cp1250") from None
        return name

    def to_keep(self) -> Self:
        """The format that a model stores, without the settings that hold for one source only."""
        return self.model_copy(update=dict.fromkeys(_OF_ONE_SOURCE) | {"skip_bad_rows": False})

    def split(self, activity: str) -> tuple[str, str | None]:
        """An activity's name as its operation and its resource, if it holds one."""
        if self.activity_separator:
            operation, _, resource = map(str.strip, activity.partition(self.activity_separator))
            if operation and resource:
                return operation, resource
        return activity, None

    def over(self, learned: "LogFormat") -> "LogFormat":
        """These settings, with what training learned wherever the user set nothing."""
        chosen = self.model_fields_set & LogFormat.model_fields.keys()
        update = {name: getattr(self, name) for name in chosen}
        for table in _TABLES:
            update[table] = getattr(learned, table) | getattr(self, table)
        return learned.model_copy(update=update)
