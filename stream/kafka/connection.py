"""Reaching the cluster: the options that every client takes, and what its errors mean."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from floorcast.eventlog import FloorcastError
from floorcast.stream.kafka.client import install_client
from floorcast.stream.kafka.settings import KafkaSettings

ClientOptions = dict[str, Any]
T = TypeVar("T")

CONNECT_SECONDS = 10
_RETRY_SECONDS = 0.5


async def connect(settings: KafkaSettings) -> ClientOptions:
    """The options for aiokafka's clients, once a broker has accepted them."""
    # aiokafka logs each retry, ten a second in an outage. What matters is raised.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    asyncio.get_running_loop().set_exception_handler(_report_unless_from_kafka)
    install_client()

    addresses, security = _addresses(settings.broker), _security(settings)
    # A client's own start would only say "unable to bootstrap", whatever the cause.
    greetings = [asyncio.create_task(_greet(*address, security)) for address in addresses]
    try:
        for greeting in asyncio.as_completed(greetings):
            if not isinstance(answer := await greeting, str):
                # With all brokers known, a client can start later while the given ones are down.
                known = dict.fromkeys([*addresses, *answer])
                servers = [f"[{host}]:{n}" if ":" in host else f"{host}:{n}" for host, n in known]
                return {"bootstrap_servers": servers, "client_id": "floorcast", **security}
    finally:
        for task in greetings:
            task.cancel()
    raise FloorcastError(f"cannot reach Kafka at {settings.broker}: {greetings[0].result()}")


def session_options(settings: KafkaSettings) -> ClientOptions:
    """For a member of a consumer group. It sends ten heartbeats in a session's time."""
    session_ms = int(settings.session_seconds * 1000)
    return {"session_timeout_ms": session_ms, "heartbeat_interval_ms": session_ms // 10}


def is_passing(error: errors.KafkaError) -> bool:
    """Whether an outage would explain it. aiokafka wraps some lost connections in the bare type."""
    return error.retriable or type(error) in (errors.KafkaError, errors.KafkaTimeoutError)


async def through_outage(attempt: Callable[[], Awaitable[T]]) -> T:
    """Tries until the cluster answers. The caller sets the limit."""
    while True:
        try:
            return await attempt()
        except errors.KafkaError as error:
            if not is_passing(error):
                raise
        except TimeoutError:  # The admin client raises this when it cannot connect.
            pass
        await asyncio.sleep(_RETRY_SECONDS)


@contextmanager
def explaining_errors(settings: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        cause = error.__cause__ if isinstance(error.__cause__, errors.KafkaError) else error
        if "Authorization" in str(cause):  # aiokafka passes some of these on only as text.
            raise FloorcastError(
                f"this user lacks an ACL on Kafka at {settings.broker}: {cause}. "
                "docs/guides/deploying.md lists those that each command needs"
            ) from None
        raise FloorcastError(f"Kafka at {settings.broker} failed: {cause}") from None


def _addresses(broker: str | None) -> list[tuple[str, int]]:
    if not broker:
        raise FloorcastError("no broker is set: give --broker HOST:PORT")
    try:
        urls = [urlsplit(f"//{address.strip()}") for address in broker.split(",")]
        if any(url.path or url.username or not url.hostname for url in urls):
            raise ValueError
        return [(str(url.hostname).encode("idna").decode(), url.port or 9092) for url in urls]
    except ValueError:
        # The text stays out of the message: it may hold a password.
        raise FloorcastError("the broker must be HOST:PORT, or several with commas") from None


def _security(settings: KafkaSettings) -> ClientOptions:
    username, password = settings.kafka_username, settings.kafka_password
    if bool(username) != bool(password):
        raise FloorcastError("set both of kafka_username and kafka_password, or neither")
    tls = settings.kafka_tls
    if tls is None:
        tls = bool(username or settings.kafka_ca_file or settings.kafka_cert_file)
    return {
        "security_protocol": ("SASL_" if username else "") + ("SSL" if tls else "PLAINTEXT"),
        "ssl_context": _tls_context(settings) if tls else None,
        "sasl_mechanism": settings.kafka_sasl_mechanism,
        "sasl_plain_username": username,
        "sasl_plain_password": password.get_secret_value() if password else None,
    }


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            # With no password given, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
    except ssl.SSLError as error:
        raise FloorcastError(
            "kafka_ca_file, kafka_cert_file and kafka_key_file must be PEM files, "
            f"the key without a passphrase: {error}"
        ) from None
    return context


async def _greet(host: str, port: int, security: ClientOptions) -> list[tuple[str, int]] | str:
    """The addresses of the cluster's brokers, or why this one did not tell them."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            with closing(await create_conn(host, port, **security)) as connection:
                metadata = await connection.send(MetadataRequest([]))
    except TimeoutError:
        return f"no answer in {CONNECT_SECONDS} s. Check the address and any firewall"
    except ConnectionRefusedError:
        return "the connection was refused. Is a broker running there? `make kafka` starts one"
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is not trusted ({error.verify_message}). Check kafka_ca_file"
    except (errors.KafkaConnectionError, ConnectionError, ssl.SSLError):
        return (
            f"it hung up on {security['security_protocol']}. Check that it is a Kafka listener, "
            "and kafka_tls, kafka_cert_file and kafka_username"
        )
    except errors.KafkaError as error:
        return (
            f"it refused the login ({type(error).__name__}). "
            "Check kafka_username, kafka_password and kafka_sasl_mechanism"
        )
    except OSError as error:
        return f"{error}. Check the address"
    return [(host, port) for _, host, port, *_ in metadata.brokers]


def _report_unless_from_kafka(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # A failing client sets its error on every future that it has, and only one is awaited.
    # A connection that was given up half-way reports that nobody closed it.
    if "conn" not in context and not isinstance(context.get("exception"), errors.KafkaError):
        loop.default_exception_handler(context)
