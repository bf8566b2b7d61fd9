"""The simulated shop, running live behind the board."""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import httpx
from msgspec import json

from floorcast.eventlog import Event, simulate
from floorcast.models import Model
from floorcast.rules import load_rules
from floorcast.stream.engine.step import Engine
from floorcast.stream.server.runner import running_server
from floorcast.stream.server.settings import ServerSettings
from floorcast.stream.web.serving import stop_on_signal

LEARNED_SHARE, PAST_SHARE = 0.6, 0.85
SECONDS_A_BOOKING = 2
RULES = """\
Precedence[Final Inspection, Packing]
Response[Heat Treatment, Grinding]
Response[Rework, Final Inspection]
"""


class Shop(NamedTuple):
    history: list[Event]
    recent: list[Event]
    """These orders began after the history, so the board's accuracy is on unseen ones."""
    coming: list[Event]

    @classmethod
    def simulated(cls, cases: int) -> Self:
        events = simulate(cases=cases, swings=True)
        first_rows = {event.case_id: row for row, event in reversed(list(enumerate(events)))}
        busy = max(first_rows.values())  # After the last order has come in, the shop only empties.
        learned, past = int(LEARNED_SHARE * busy), int(PAST_SHARE * busy)
        recent, coming = (
            [event for event in part if first_rows[event.case_id] >= learned]
            for part in (events[learned:past], events[past:])
        )
        return cls(events[:learned], recent, coming)


async def run_shop(
    shop: Shop,
    model: Model,
    folder: Path,
    port: int,
    seconds: float | None,
    announce: Callable[[str], None],
) -> None:
    """Runs until a signal, or for so many seconds. If the port is taken, any other will do."""
    stop = stop_on_signal()
    (folder / "rules.decl").write_text(RULES, "utf-8")
    rules = load_rules(folder / "rules.decl", model.log_format)
    settings = ServerSettings(port=port if _is_free(port) else 0)
    server = running_server(lambda: Engine(model, rules=rules), folder / "state", settings)
    async with (
        server as url,
        httpx.AsyncClient(base_url=url, timeout=None, trust_env=False) as http,
    ):

        async def book(events: list[Event]) -> None:
            (await http.post("/events", content=json.encode(events))).raise_for_status()

        await book(shop.recent)
        announce(url)
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, stop.set)
        stopped = asyncio.create_task(stop.wait())
        for event in shop.coming:
            await asyncio.wait([stopped], timeout=SECONDS_A_BOOKING)
            if stopped.done():
                break
            await book([event])
        await stopped


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
