"""Posts one alert to a URL, and tries until it is taken.

A runner reads its durable alerts by a cursor, awaits `Webhook.deliver` for each in turn, and moves
the cursor only afterwards. So alerts arrive in order and at least once.
"""

from collections.abc import Awaitable, Callable

from msgspec import json
from prometheus_client import CollectorRegistry, Counter, Gauge

from floorcast.stream.notify.delivery import Deliveries, HttpReceiver
from floorcast.stream.outputs import Alert
from floorcast.stream.web.settings import WebSettings


class Webhook:
    """Use it with `async with`, which closes its connection."""

    def __init__(self, settings: WebSettings, registry: CollectorRegistry) -> None:
        assert settings.webhook_url
        url = settings.webhook_url.get_secret_value()
        self._receiver = HttpReceiver(url, settings.webhook_ca_file)
        self.backlog = Gauge(
            "floorcast_webhook_backlog", "Alerts that wait for the webhook.", registry=registry
        )
        """The runner sets this."""
        outcomes = Counter(
            "floorcast_webhook_alerts",
            "Alerts for the webhook that were delivered, retried, refused or dropped.",
            ["outcome"],
            registry=registry,
        )
        self._deliveries = Deliveries("the webhook", outcomes)

    async def __aenter__(self) -> "Webhook":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._receiver.close()

    async def deliver(
        self, alert: bytes, is_still_due: Callable[[], Awaitable[bool]] | None = None
    ) -> bool:
        """Takes an alert's JSON, and returns True once the receiver has taken or refused it.

        Before each further try, `is_still_due` may say that someone else has delivered it.
        """
        return await self._deliveries.deliver(
            lambda: self._receiver.post(alert),
            lambda: f"the alert {json.decode(alert, type=Alert).id!r}",
            is_still_due,
        )

    def report_dropped(self, count: int) -> None:
        self._deliveries.report_dropped(count)
