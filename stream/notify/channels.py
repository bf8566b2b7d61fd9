"""E-mail, Slack and Teams: each makes one attempt to send a notification."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

import aiosmtplib
from prometheus_client import CollectorRegistry, Counter

from floorcast.stream.http_client import is_this_machine
from floorcast.stream.notify.delivery import (
    Deliveries,
    HttpReceiver,
    NotTaken,
    Refused,
    authorities_with,
    reason_of,
)
from floorcast.stream.notify.formats import (
    ChatFormat,
    chat_body,
    email_of,
    slack_blocks,
    teams_card,
)
from floorcast.stream.notify.notification import Notification
from floorcast.stream.notify.settings import NotifySettings

SMTP_SECONDS = 60
_PERMANENT = 500  # An SMTP status from here on will not change with another try.

logger = logging.getLogger(__name__)


class Channel(NamedTuple):
    name: str
    kinds: list[str]
    send: Callable[[Notification], Awaitable[None]]
    """Raises NotTaken or Refused."""
    deliveries: Deliveries


@asynccontextmanager
async def open_channels(
    settings: NotifySettings, board: str, registry: CollectorRegistry
) -> AsyncIterator[list[Channel]]:
    """Opens the channels that are set. `board` is the URL to which their links lead."""
    counter = Counter(
        "floorcast_notifications",
        "Messages by email, slack or teams that were delivered, retried, refused or dropped.",
        ["channel", "outcome"],
        registry=registry,
    )
    channels = []
    if settings.email_to:
        deliveries = Deliveries("the mail server", counter, "email")
        channels.append(
            Channel("email", settings.email_kinds, Mailer(settings, board).send, deliveries)
        )
    async with AsyncExitStack() as opened:
        for name, url, kinds, chat_format in [
            ("slack", settings.slack_url, settings.slack_kinds, slack_blocks),
            ("teams", settings.teams_url, settings.teams_kinds, teams_card),
        ]:
            if url:
                receiver = HttpReceiver(str(url.get_secret_value()), settings.webhook_ca_file)
                opened.push_async_callback(receiver.close)
                send = partial(_post, receiver, chat_format, board)
                channels.append(Channel(name, kinds, send, Deliveries(name.title(), counter, name)))
        yield channels


async def _post(
    receiver: HttpReceiver, chat_format: ChatFormat, board: str, notification: Notification
) -> None:
    await receiver.post(chat_body(chat_format, notification, board))


class Mailer:
    def __init__(self, settings: NotifySettings, board: str) -> None:
        assert settings.smtp_url and settings.smtp_url.host and settings.email_from
        url, password = settings.smtp_url, settings.smtp_password
        host, is_tls = settings.smtp_url.host.strip("[]"), url.scheme == "smtps"
        # A password leaves this machine only under TLS. Otherwise STARTTLS is used if offered.
        needs_starttls = bool(password) and not is_tls and not is_this_machine(host)
        self._send = partial(
            aiosmtplib.send,
            sender=settings.email_from,
            hostname=host,
            port=url.port or (465 if is_tls else 587 if password else 25),
            username=settings.smtp_username or None,
            password=password.get_secret_value() if password else None,
            use_tls=is_tls,
            start_tls=needs_starttls or None,
            tls_context=authorities_with(settings.smtp_ca_file, "smtp_ca_file"),
            timeout=SMTP_SECONDS,
        )
        self._board, self._sender, self._to = board, settings.email_from, settings.email_to
        self._put_off: dict[str, list[str]] = {}
        """By notification, the recipients for whom it must be sent again while others have it."""

    async def send(self, notification: Notification) -> None:
        mail = email_of(notification, self._board, self._sender, self._to)
        recipients = self._put_off.get(notification.id, self._to)
        try:
            refusals, _ = await self._send(mail.as_bytes(), recipients=recipients)
            codes = {address: answer.code for address, answer in refusals.items()}
        except aiosmtplib.SMTPRecipientsRefused as error:
            codes = {each.recipient: each.code for each in error.recipients}
            if recipients == self._to:  # It is a fault of the setup, such as a relay's rules.
                raise NotTaken(f"took no recipient: {error.recipients[0].message!r}") from None
        except (aiosmtplib.SMTPException, OSError) as error:
            raise _explained(error) from None
        for address in (address for address, code in codes.items() if code >= _PERMANENT):
            logger.error("the mail server refused the address %s with %d", address, codes[address])
        if later := [address for address, code in codes.items() if code < _PERMANENT]:
            self._put_off[notification.id] = later
            raise NotTaken(f"put off {', '.join(later)}")
        self._put_off.pop(notification.id, None)


def _explained(error: Exception) -> NotTaken | Refused:
    match error:
        case aiosmtplib.SMTPAuthenticationError():  # Its text may quote the password.
            return NotTaken(f"refused smtp_username and smtp_password with {error.code}")
        case aiosmtplib.SMTPDataError() if error.code >= _PERMANENT:
            return Refused(f"{error.code} {error.message!r}")
        case aiosmtplib.SMTPResponseException():
            return NotTaken(f"answered {error.code} {error.message!r}")
        case aiosmtplib.SMTPTimeoutError():
            return NotTaken(f"gave no answer in {SMTP_SECONDS} s")
        case aiosmtplib.SMTPException() if not isinstance(error.__cause__, OSError):
            return NotTaken(f"failed: {error.message}")
    return NotTaken(f"gave no answer: {reason_of(error, 'smtp_ca_file')}")
