from datetime import UTC, datetime

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, generate_latest

from floorcast.stream import Engine
from floorcast.stream.metrics import Metrics


def scraped(model, messages):
    engine, registry = Engine(model), CollectorRegistry()
    metrics = Metrics(registry, lambda: [engine])
    for _ in range(2):
        metrics.record(engine.step(messages, datetime.now(UTC)), 0.01)
    return registry


def test_outcomes_are_counted_and_no_case_is_named(model, shop_events):
    registry = scraped(model, [*shop_events[:50], b"{"])
    counts = [
        registry.get_sample_value("floorcast_events_total", {"outcome": outcome})
        for outcome in ("accepted", "repeated", "rejected")
    ]
    assert counts == [50, 50, 2]
    assert shop_events[0].case_id.encode() not in generate_latest(registry)


def test_an_attribute_that_the_stream_never_sends_is_reported_once(model, shop_events, caplog):
    name = model.card.leans_on[0]
    label = ("floorcast_attribute_never_sent", {"attribute": name})
    assert scraped(model, shop_events[:200]).get_sample_value(*label) is None
    bare = [replace(event, attributes={}) for event in shop_events[:200]]
    assert scraped(model, bare).get_sample_value(*label) == 1
    assert caplog.text.count(repr(name)) == 1
