"""The worker's own figures, beside the engine's."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class WorkerMetrics:
    def __init__(self, registry: CollectorRegistry, case_partitions: int) -> None:
        ProcessCollector(registry=registry)
        self.lag = Gauge(
            "floorcast_kafka_lag",
            "Records that wait in this worker's partitions. One in by-case holds many messages.",
            ["topic"],
            registry=registry,
        )
        self.partitions = Gauge(
            "floorcast_kafka_partitions", "Case partitions held.", registry=registry
        )
        Gauge("floorcast_kafka_topic_partitions", "Case partitions in all.", registry=registry).set(
            case_partitions
        )
        self.partitions_lost = Counter(
            "floorcast_kafka_partitions_lost",
            "Case partitions given up because their changelog could not be written.",
            registry=registry,
        )
        self.skipped_records = Counter(
            "floorcast_kafka_skipped_records",
            "Records of the input that were deleted before a worker had read them.",
            registry=registry,
        )
        self.checkpoint_seconds = Histogram(
            "floorcast_kafka_checkpoint_seconds",
            "Time that one checkpoint took.",
            buckets=[0.016, 0.064, 0.256, 1, 4, 16],
            registry=registry,
        )
