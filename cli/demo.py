"""`floorcast demo`."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from typer import Option

from floorcast.cli.options import Device
from floorcast.cli.train import show_scores, train_with_progress

if TYPE_CHECKING:
    from rich.table import Table

    from floorcast.stream import Case

HISTORY_SHARE = 0.85
FRAMES = 120
ORDERS_SHOWN = 10
WHEN = "%a %d %b %H:%M"


def demo(
    cases: Annotated[int, Option(min=100, help="How many orders to simulate.")] = 1200,
    seconds: Annotated[float, Option(min=0, help="How long the live part lasts.")] = 30,
    device: Device = "auto",
) -> None:
    """Simulate a machine shop, learn from its past, and watch its orders as they come."""
    from rich.live import Live
    from rich.text import Text

    from floorcast.eventlog import SHOP_CALENDAR, simulate
    from floorcast.stream import Engine

    events = simulate(cases=cases)
    # After the last order has come in, the shop only empties.
    first_rows = {event.case_id: row for row, event in reversed(list(enumerate(events)))}
    events = events[: max(first_rows.values())]
    cut = int(HISTORY_SHARE * len(events))
    print(f"Simulated {cases:,} orders. Learning from the first {cut:,} of {len(events):,} events.")
    trained = train_with_progress(events[:cut], device=device, calendar=SHOP_CALENDAR)
    show_scores(trained)

    engine = Engine(trained.model)
    engine.step(events[:cut], datetime.now(UTC))  # so that orders in progress are known
    size = max(1, (len(events) - cut) // FRAMES)
    batches = [events[start : start + size] for start in range(cut, len(events), size)]
    with Live(auto_refresh=False) as screen:
        for batch in batches:
            for alert in engine.step(batch, datetime.now(UTC)).alerts:
                style = "red" if alert.status == "raised" else "green"
                screen.console.print(Text(f"{alert.timestamp:{WHEN}}  {alert.message}", style))
            screen.update(_orders(engine.floor.open.values(), batch[-1].timestamp), refresh=True)
            time.sleep(seconds / len(batches))
    print("\nNext, with a log of your own: floorcast train LOG --out model")


def _orders(cases: "Iterable[Case]", now: datetime) -> "Table":
    from rich.table import Table

    forecasts = [(case.prediction, case.due) for case in cases if case.prediction and case.due]
    forecasts.sort(key=lambda pair: -(pair[0].late_probability or 0))
    title = f"{now:{WHEN}}: {len(forecasts)} open orders, riskiest first"
    table = Table("order", "next step", "expected finish", "due", "late", title=title)
    for prediction, due in forecasts[:ORDERS_SHOWN]:
        finish = prediction.timestamp + timedelta(seconds=prediction.remaining_seconds.p50)
        table.add_row(
            prediction.case_id,
            prediction.next_activities[0].activity,
            f"{finish:{WHEN}}",
            f"{due:{WHEN}}",
            f"{prediction.late_probability:.0%}",
        )
    return table
