"""How to reach a Kafka cluster, and how the workers share it."""

from typing import Literal

from pydantic import (
    Field,
    FilePath,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from floorcast.stream.web.settings import WebSettings


class KafkaSettings(WebSettings):
    broker: str | None = None
    """A broker's HOST:PORT, or several with commas between."""
    topic_prefix: str = Field(default="floorcast", pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,199}$")
    """Starts the name of every topic, group and transactional id, so that plants can share a
    cluster."""
    partitions: PositiveInt = 4
    """The partitions of the topics that floorcast creates. It is the most workers that can hold
    cases, and is fixed at the first start."""

    kafka_tls: bool | None = None
    """Whether to use TLS. Unset, it is on if a user name or a certificate is given. False sends a
    password unencrypted."""
    kafka_ca_file: FilePath | None = None
    """The certificates to trust, as PEM. Unset, the system's are trusted."""
    kafka_cert_file: FilePath | None = None
    """A client certificate, as PEM."""
    kafka_key_file: FilePath | None = None
    """The client certificate's key, with no passphrase."""
    kafka_username: str | None = None
    """The user of a SASL login."""
    kafka_password: SecretStr | None = None
    """That user's password."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How to log in."""

    checkpoint_seconds: PositiveFloat = 2
    """How often cases are stored. After a crash, about this much output is repeated."""
    session_seconds: PositiveFloat = 10
    """The silence after which a worker's partitions go to the others. By default, brokers refuse a
    value under 6."""
    stall_seconds: PositiveFloat = Field(default=120, validate_default=True)
    """A worker that makes no progress for this long exits. It is unhealthy after half of it."""

    @field_validator("stall_seconds")
    @classmethod
    def _spans_some_checkpoints(cls, seconds: float, info: ValidationInfo) -> float:
        if seconds < 4 * info.data.get("checkpoint_seconds", 0):
            raise ValueError("must be at least 4 times checkpoint_seconds")
        return seconds
