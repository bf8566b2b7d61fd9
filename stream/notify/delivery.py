"""Tries to hand something to a receiver until it is taken, and says why not without a secret."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path

import httpx
from prometheus_client import Counter

from floorcast.eventlog import FloorcastError
from floorcast.stream.http_client import client_for, trusted_authorities

TIMEOUT_SECONDS = 10
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60
REFUSALS = (400, 409, 413, 422)
"""These statuses are about one body. Any other, such as 401 or 404, would meet the next too."""

logger = logging.getLogger(__name__)


class NotTaken(Exception):
    """Another try may help. The text goes on from the receiver's name, as in "answered 503"."""


class Refused(Exception):
    """The receiver will never take this one, but may take the next. The text is its status."""


class Deliveries:
    """Retries and counts what is sent to one receiver. The counter's last label is the outcome."""

    def __init__(self, receiver: str, counter: Counter, *labels: str) -> None:
        self._receiver = receiver
        # They are made now, since a rate misses the first count of an absent series.
        self._delivered, self._retried, self._refused, self._dropped = (
            counter.labels(*labels, outcome)
            for outcome in ("delivered", "retried", "refused", "dropped")
        )

    async def deliver(
        self,
        attempt: Callable[[], Awaitable[None]],
        describe: Callable[[], str],
        is_still_due: Callable[[], Awaitable[bool]] | None = None,
    ) -> bool:
        """Returns True once the receiver has taken or refused it.

        Before each further try, `is_still_due` may say that it is no longer wanted.
        """
        pause = FIRST_PAUSE
        while True:
            try:
                await attempt()
            except NotTaken as fault:
                self._retried.inc()
                logger.warning("%s %s; trying again in %g s", self._receiver, fault, pause)
            except Refused as status:
                self._refused.inc()
                logger.error("%s refused %s with %s", self._receiver, describe(), status)
                return True
            else:
                self._delivered.inc()
                return True
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
            if is_still_due and not await is_still_due():
                return False

    def report_dropped(self, count: int) -> None:
        """Says that retention took so many alerts before their turn."""
        self._dropped.inc(count)
        logger.error(
            "%d alerts passed retention before %s took them, and are lost", count, self._receiver
        )


class HttpReceiver:
    """A URL that takes JSON. It often holds a key, so no part of it is ever shown."""

    def __init__(self, url: str, ca_file: Path | None) -> None:
        logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs URLs.
        self._url = httpx.URL(url)
        self._client = client_for(
            self._url,
            headers={"Content-Type": "application/json"},
            timeout=None,  # `post` limits the whole exchange, and httpx only each read.
            verify=authorities_with(ca_file, "webhook_ca_file"),
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def post(self, body: bytes) -> None:
        """Raises NotTaken or Refused."""
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._client.stream("POST", self._url, content=body) as response,
            ):
                async for _ in response.aiter_raw():  # Only then can the connection be used again.
                    pass
        except TimeoutError:
            raise NotTaken(f"gave no answer in {TIMEOUT_SECONDS} s") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise NotTaken(f"gave no answer: {reason_of(error, 'webhook_ca_file')}") from None
        if response.status_code in REFUSALS:
            raise Refused(response.status_code)
        if not response.is_success:
            raise NotTaken(f"answered {response.status_code}")


def authorities_with(company_file: Path | None, setting: str) -> ssl.SSLContext:
    context = trusted_authorities()
    if company_file:
        try:
            context.load_verify_locations(company_file)
        except OSError as error:
            raise FloorcastError(
                f"cannot read {setting} {company_file}: {error.strerror}. "
                "It must hold certificates in PEM format"
            ) from None
    return context


def reason_of(error: BaseException, ca_setting: str) -> str:
    """The first cause, in words that hold no part of the URL, which an error's text may quote."""
    match error:
        case ssl.SSLCertVerificationError():
            why = error.verify_message.partition(",")[0]  # The host's name follows a comma.
            return f"its certificate is not trusted ({why}); {ca_setting} adds an authority"
        case ssl.SSLError():
            return f"TLS failed ({error.reason or 'the connection was closed'})"
        case socket.gaierror():
            return f"its host was not found ({error.strerror})"
        case OSError(errno=int(number)):
            return os.strerror(number)
        case httpx.ProxyError():
            return f"the proxy answered {error}"
        case httpx.RemoteProtocolError():
            return "it hung up, or does not speak HTTP"
        case BaseExceptionGroup():
            return reason_of(error.exceptions[0], ca_setting)
    cause = error.__cause__ or error.__context__
    return reason_of(cause, ca_setting) if cause else type(error).__name__
