"""For planners: how the plant is doing."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from panels import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    PURPLE,
    RED,
    Line,
    bars,
    board,
    chart,
    figure,
    recent,
    share,
)

KINDS = {
    "late_risk": ("At risk", AMBER),
    "overdue": ("Overdue", RED),
    "stalled": ("Stalled", "yellow"),
    "unusual_step": ("Unusual step", BLUE),
    "off_plan": ("Off its route", "light-blue"),
    "rule_at_risk": ("May break a rule", "light-purple"),
    "rule_violated": ("Broke a rule", PURPLE),
}
OPEN = 'sum(floorcast_cases{state="open"})'


def alerted(kind: str) -> str:
    return f'sum(floorcast_alerted_cases{{kind="{kind}"}})'


def raised(kind: str) -> str:
    return recent(f'alerts_total{{kind="{kind}",status="raised"}}')


def finished(labels: str) -> str:
    return recent(f"finished_cases_total{{{labels}}}")


ON_TIME = share(finished('delivery="on_time"'), finished('delivery!="undated"'))
COMPLIANT = share(finished('rules="kept"'), finished('rules!="none"'))


def floor() -> Dashboard:
    now = [
        figure("Open orders", "Neither finished nor gone quiet.", OPEN),
        figure(
            "At risk",
            "Open orders with a warning that they will be late, the overdue among them. "
            "The board lists them.",
            alerted("late_risk"),
            colours=[GREEN, 1, AMBER],
        ),
        figure(
            "Overdue", "Open, and past the due date.", alerted("overdue"), colours=[GREEN, 1, RED]
        ),
        figure(
            "Stalled",
            "Open orders with no booking for far longer than is usual after their last step.",
            alerted("stalled"),
            colours=[GREEN, 1, AMBER],
        ),
        figure(
            "Finished on time",
            "Of the orders with a due date that finished in the chosen period.",
            ON_TIME,
            "percentunit",
            [RED, 0.7, AMBER, 0.9, GREEN],
        ),
        figure(
            "Latest booking",
            "Its own time. The simulated shop works in the past, and faster than the clock.",
            "max(floorcast_last_event_timestamp_seconds) * 1000",
            "time:ddd D MMM YYYY HH:mm",
        ),
        chart(
            "Open orders",
            "The overdue are among those at risk, and those among the open.",
            [
                Line("Open", OPEN, BLUE),
                Line("At risk", alerted("late_risk"), AMBER),
                Line("Overdue", alerted("overdue"), RED),
            ],
        ).decimals(0),
        chart(
            "Finished orders",
            "Each point counts the chosen period before it. Cancelled orders are left out.",
            [
                Line("On time", finished('delivery="on_time"'), GREEN),
                Line("Late", finished('delivery="late"'), RED),
                Line("No due date", finished('delivery="undated"'), GREY),
            ],
            stacked=True,
        ).decimals(0),
    ]
    unproven = "the model does not use the floor"
    centres = [
        chart(
            "Orders at each work centre",
            "Those whose next step is there, with those on its machines.",
            [Line("{{centre}}", "max by (centre) (floorcast_centre_orders)")],
        )
        .decimals(0)
        .no_value(unproven),
        bars(
            "Load over the next week",
            "The share of each centre's time that is taken, for the ten busiest.",
            [
                Line(
                    "{{centre}}",
                    "sort_desc(topk(10, max by (centre) (floorcast_centre_busy_ratio)))",
                )
            ],
            "percentunit",
            [BLUE, 0.9, AMBER],
            unproven,
        ).max(1),
    ]
    alerts = [
        bars(
            "Orders with an open alert",
            "Acknowledged and snoozed alerts count until they are resolved.",
            [Line(name, alerted(kind), colour) for kind, (name, colour) in KINDS.items()],
        ),
        chart(
            "Alerts raised",
            "Each point counts the chosen period before it.",
            [Line(name, raised(kind), colour) for kind, (name, colour) in KINDS.items()],
            stacked=True,
        ).decimals(0),
    ]
    rules = [
        bars(
            "Open orders that broke a rule",
            "By rule, for the ten that most have broken.",
            [
                Line(
                    "{{rule}}", "sort_desc(topk(10, sum by (rule) (floorcast_rule_breaking_cases)))"
                )
            ],
            colours=[GREEN, 1, PURPLE],
            empty="no rules are set",
        ),
        chart(
            "Orders that finished well",
            "Of those that finished in the chosen period before each point.",
            [Line("Kept every rule", COMPLIANT, PURPLE), Line("On time", ON_TIME, GREEN)],
            "percentunit",
        ).max(1),
    ]
    about = "Open orders, their alerts, and how the finished ones fared."
    rows = {"Orders": now, "Work centres": centres, "Alerts": alerts, "Rules": rules}
    return board("floor", about, rows)
