"""What the embedded server keeps and connects to."""

from typing import Annotated

from pydantic import (
    AnyUrl,
    Field,
    FilePath,
    PositiveInt,
    SecretStr,
    UrlConstraints,
    field_validator,
)

from floorcast.stream.dates.settings import DatesSettings
from floorcast.stream.notify.settings import NotifySettings
from floorcast.stream.sources.settings import SourceSettings

_TOPIC_FILTER = r"^(([^#+/]*|\+)/)*([^#+/]*|\+|#)$"
MqttUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["mqtt", "mqtts"], host_required=True)]


class ServerSettings(SourceSettings, NotifySettings, DatesSettings):
    retained_outputs: PositiveInt = 500_000
    """How many predictions, and how many alerts, can be read back."""
    mqtt_url: MqttUrl | None = None
    """The broker to take messages from: `mqtt://` on port 1883, or `mqtts://` on 8883."""
    mqtt_username: str | None = None
    """The login at that broker."""
    mqtt_password: SecretStr | None = None
    """That login's password."""
    mqtt_ca_file: FilePath | None = None
    """The certificates to trust, where the system does not trust the broker's."""
    mqtt_client_id: str | None = None
    """The session's name, which the publishing connection ends with `-out`. Unset, it is one that
    belongs to the state folder."""
    mqtt_topic: str = Field(default="floorcast/events", min_length=1, pattern=_TOPIC_FILTER)
    """Where events arrive; wildcards are allowed."""
    mqtt_publish: str | None = Field(default=None, pattern=r"^[^#+]*[^#+/]$")
    """The topic under which to publish predictions, alerts and dead letters."""

    @field_validator("mqtt_url")
    @classmethod
    def _holds_no_secret(cls, url: AnyUrl | None) -> AnyUrl | None:
        if url and (url.username or url.password):
            raise ValueError("the URL is logged, so use mqtt_username and mqtt_password")
        return url
