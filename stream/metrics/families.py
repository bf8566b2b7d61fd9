"""Makes metrics of what is read at a scrape."""

from collections.abc import Callable, Mapping

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric


def gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"floorcast_{name}", meaning, labels=[label])
    for text, value in sorted(values.items()):
        family.add_metric([text], value)
    return family


def single(name: str, meaning: str, value: float | None) -> Metric:
    """With None, it has no sample."""
    return GaugeMetricFamily(f"floorcast_{name}", meaning, value)


def counter(
    name: str, meaning: str, labels: list[str], counts: Mapping[tuple[str, ...], float]
) -> Metric:
    family = CounterMetricFamily(f"floorcast_{name}", meaning, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


def live_gauge(
    registry: CollectorRegistry, name: str, meaning: str, read: Callable[[], float]
) -> None:
    """Registers a gauge that calls `read` at each scrape."""
    Gauge(f"floorcast_{name}", meaning, registry=registry).set_function(read)
