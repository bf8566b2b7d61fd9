"""Who is told what, by e-mail, Slack and Teams."""

import re
from datetime import datetime, time
from typing import Annotated, get_args

from pydantic import (
    AfterValidator,
    AnyUrl,
    Field,
    FilePath,
    HttpUrl,
    Secret,
    SecretStr,
    UrlConstraints,
    ValidationInfo,
    field_validator,
)

from floorcast.eventlog.calendar import Weekday
from floorcast.stream.outputs import CASE_ALERTS, FEED_SILENT, FLOOR_ALERTS, LATE_RISK, OVERDUE
from floorcast.stream.web.settings import WebSettings

DIGEST = "digest"
KINDS = (DIGEST, *CASE_ALERTS, *FLOOR_ALERTS)


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise ValueError(f"must be one of {', '.join(KINDS)}")
    return kind


def _one_address(address: str) -> str:
    if not re.fullmatch(r"[\w.+'=&-]+@[\w.-]+", address, re.ASCII):
        raise ValueError("must be one address in ASCII, such as planning@plant.example")
    return address


NotifyKind = Annotated[str, AfterValidator(_known_kind)]
EmailAddress = Annotated[str, AfterValidator(_one_address)]
SmtpUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["smtp", "smtps"], host_required=True)]


class NotifySettings(WebSettings):
    slack_url: Secret[HttpUrl] | None = None
    """A Slack app's incoming webhook."""
    slack_kinds: list[NotifyKind] = Field(default=[DIGEST, LATE_RISK, OVERDUE, FEED_SILENT])
    """The kinds of alert that Slack gets, and `digest` if it gets the morning digest."""
    teams_url: Secret[HttpUrl] | None = None
    """The URL of a Teams workflow that takes webhook requests."""
    teams_kinds: list[NotifyKind] = Field(default=[DIGEST, LATE_RISK, OVERDUE, FEED_SILENT])
    """The same as `slack_kinds`, for Teams."""

    email_to: list[EmailAddress] = Field(default=[])
    """Who gets e-mail."""
    email_from: EmailAddress | None = Field(default=None, validate_default=True)
    """The sender's address."""
    email_kinds: list[NotifyKind] = Field(default=[DIGEST, FEED_SILENT])
    """The kinds of alert that are mailed, and `digest` if the digest is."""
    smtp_url: SmtpUrl | None = Field(default=None, validate_default=True)
    """The mail server. `smtps://` uses TLS on port 465. `smtp://` uses STARTTLS where it is
    offered, on port 25, or on 587 with a login."""
    smtp_username: str | None = None
    """The login at the mail server."""
    smtp_password: SecretStr | None = Field(default=None, validate_default=True)
    """That login's password. It never leaves the machine without TLS."""
    smtp_ca_file: FilePath | None = None
    """Certificates to trust for the mail server."""

    digest_time: time = time(6, 30)
    """When the digest is sent, in the plant's time zone."""
    digest_days: list[Weekday] = Field(default=list(get_args(Weekday)))
    """The days that have a digest."""
    notify_seconds: float = Field(default=300, gt=0, le=86_400)
    """A channel gets at most one notification of alerts in this time."""
    board_url: HttpUrl | None = None
    """Where the readers reach the board. Unset, it is the address at which it listens."""

    @field_validator("slack_url", "teams_url", "smtp_url", "board_url", mode="before")
    @classmethod
    def _is_unset_if_blank(cls, given: object) -> object:
        return given or None

    @field_validator("email_from", "smtp_url")
    @classmethod
    def _is_set_for_email(cls, value: object, info: ValidationInfo) -> object:
        if info.data.get("email_to") and not value:
            raise ValueError("must be set, since email_to is")
        return value

    @field_validator("smtp_url", "board_url")
    @classmethod
    def _names_no_user(cls, url: AnyUrl | None) -> AnyUrl | None:
        if url and (url.username or url.password):
            raise ValueError("must hold no user name or password, since others can see it")
        return url

    @field_validator("smtp_url")
    @classmethod
    def _has_a_valid_host(cls, url: AnyUrl | None) -> AnyUrl | None:
        if url and url.host:
            url.host.encode("idna")  # Otherwise the resolver would raise this at the first mail.
        return url

    @field_validator("smtp_password")
    @classmethod
    def _has_a_user(cls, password: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if bool(password) != bool(info.data.get("smtp_username")):
            raise ValueError("set both of smtp_username and smtp_password, or neither")
        return password

    @field_validator("digest_time", mode="before")
    @classmethod
    def _is_time_of_day(cls, given: object) -> time:
        """A bare number would otherwise be read as seconds after midnight."""
        pattern = "%H:%M:%S" if str(given).count(":") == 2 else "%H:%M"
        try:
            return datetime.strptime(str(given), pattern).time()
        except ValueError:
            raise ValueError('must be like "06:30", in the time zone of the plant') from None
