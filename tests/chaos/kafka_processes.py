"""Real brokers, workers and a board, as processes to which things can be done."""

import asyncio
import os
import random
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest
from chaos.server_process import FLOORCAST, PATIENCE_SECONDS, http_client, until
from forked import popen, run

RUN_KAFKA = Path(__file__).parents[2] / "deploy/kafka/run"
QUICK_JAVA = {"KAFKA_JAVA_OPTIONS": "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"}
QUICK_BROKER = (
    "group.min.session.timeout.ms=1000",
    "broker.session.timeout.ms=4000",  # A killed broker waits this out before it is back.
    "broker.heartbeat.interval.ms=500",
    "log.cleaner.dedupe.buffer.size=16000000",
)
THREE_COPIES = {"replication_factor": 3, "config": {"min.insync.replicas": "2"}}
REPLICATED = (
    "offsets.topic.num.partitions=3",
    "offsets.topic.replication.factor=3",
    "transaction.state.log.num.partitions=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.min.isr=2",
    "controller.socket.timeout.ms=4000",  # Brokers wait this long for a frozen controller,
    "request.timeout.ms=4000",  # and this long for each other.
    "leader.imbalance.check.interval.seconds=2",  # A broker that is back soon leads again.
)


def listening_port():
    """Below the ports that clients are given, so that none takes it while a broker restarts."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def environment(**settings):
    ours = {f"FLOORCAST_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | ours | {"OMP_NUM_THREADS": "1"}


def floorcast(*arguments, **settings):
    return run([FLOORCAST, *arguments], environment(**settings), PATIENCE_SECONDS)


class Broker:
    def __init__(self, folder, *properties, listeners=(), java=QUICK_JAVA, controller_port=None):
        """`listeners` names security protocols to listen for, beside PLAINTEXT."""
        ports = {name: listening_port() for name in ("PLAINTEXT", *listeners)}
        ports["CONTROLLER"] = controller_port or listening_port()
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        self.address, self.log = self.addresses["PLAINTEXT"], folder / "kafka.log"
        self._command = [RUN_KAFKA, *QUICK_BROKER, *properties]
        if listeners:
            self._command += [
                "listeners=" + ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
                "listener.security.protocol.map=CONTROLLER:PLAINTEXT,"
                + ",".join(f"{name}:{name}" for name in ("PLAINTEXT", *listeners)),
            ]
        self._environment = os.environ | java
        self._environment |= {
            "KAFKA_PORT": str(ports["PLAINTEXT"]),
            "KAFKA_CONTROLLER_PORT": str(ports["CONTROLLER"]),
            "KAFKA_DATA": str(folder / "kafka"),
        }
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Also after `kill`, with the data that it had. Does nothing if it is running."""
        self.launch()
        until(self._has_started)

    def launch(self):
        if self._process is None:
            with self.log.open("wb") as log:
                self._process = subprocess.Popen(
                    self._command, env=self._environment, stderr=log, start_new_session=True
                )

    def freeze(self):
        os.killpg(self.pid, signal.SIGSTOP)

    def thaw(self):
        os.killpg(self.pid, signal.SIGCONT)

    def kill(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            until(self._has_let_go)

    @property
    def pid(self):
        return self._process.pid

    def _has_started(self):
        assert self._process.poll() is None, self.log.read_text()
        return "Kafka Server started" in self.log.read_text()

    def _has_let_go(self):
        host, port = self.address.split(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) != 0


class Cluster:
    """Three brokers that are also the controllers. A topic's default is still one replica."""

    def __init__(self, folder, *properties):
        ports = {node: listening_port() for node in (1, 2, 3)}
        voters = ",".join(f"{node}@127.0.0.1:{port}" for node, port in ports.items())
        self.brokers = {}
        for node, port in ports.items():
            (home := folder / f"broker-{node}").mkdir()
            own = (f"node.id={node}", f"controller.quorum.voters={voters}")
            self.brokers[node] = Broker(home, *own, *REPLICATED, *properties, controller_port=port)
        self.address = self.address_without(None)

    def address_without(self, node):
        return ",".join(broker.address for n, broker in self.brokers.items() if n != node)

    def lists(self, node):
        """Whether either of the other brokers still counts this one in."""
        others = (broker for n, broker in self.brokers.items() if n != node)
        return any(node in asyncio.run(_listed_by(broker)) for broker in others)

    def __enter__(self):
        with ExitStack() as stack:
            for broker in self.brokers.values():
                stack.callback(broker.kill)
                broker.launch()  # None can finish starting alone.
            for broker in self.brokers.values():
                broker.start()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()


async def _listed_by(broker):
    host, port = broker.address.split(":")
    connection = await create_conn(host, int(port))
    metadata = await connection.send(MetadataRequest([]))
    await connection.close()
    return [node for node, *_ in metadata.brokers]


class WorkerProcess:
    def __init__(self, model_store, log, program=(FLOORCAST,), **settings):
        self._log = log
        with log.open("wb") as output:
            self.process = popen(
                [*program, "worker", "--model", model_store],
                env=environment(**settings),
                stdout=output,
                stderr=output,
                cwd=log.parent,
            )

    def output(self):
        return self._log.read_text()

    def get(self, path):
        with http_client(until(self._url)) as http:
            return http.get(path)

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.*)", self.get("/metrics").text, re.M)[1])

    def is_ready(self):
        self.assert_running()
        with suppress(httpx.TransportError):
            return self.get("/readyz").is_success

    def partitions(self):
        return self.is_ready() and self.metric("floorcast_kafka_partitions")

    def send_signal(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait()

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)

    def assert_running(self):
        assert self.process.poll() is None, self.output()

    def _url(self):
        self.assert_running()
        found = re.search(r"http://\S+(?=\n)", self.output())
        return found and found[0]


@contextmanager
def board_of(plant, log, *flags, **settings):
    settings = environment(**{"broker": plant.broker.address} | settings, topic_prefix=plant.prefix)
    with log.open("wb") as output:
        command = [FLOORCAST, "board", "--port", "0", *flags]
        process = popen(command, env=settings, stderr=output)
    try:
        found = until(lambda: re.search(r"http://\S+(?=\n)", log.read_text()) or process.poll())
        assert process.poll() is None, log.read_text()
        with http_client(found[0]) as http:
            yield http
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0, log.read_text()
    finally:
        process.kill()
