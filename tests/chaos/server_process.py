"""`floorcast serve` as a process of its own, to which things can be done."""

import os
import resource
import socket
import subprocess
import time

import httpx
from forked import FLOORCAST, popen

PATIENCE_SECONDS = 120


def until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def http_client(url):
    # Idle connections go well before the server's 5 s, or a request could meet one as it closes.
    limits = httpx.Limits(keepalive_expiry=1)
    return httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE_SECONDS, limits=limits)


def train_shop_model(store, *options):
    log = store.with_suffix(".csv")
    train = ["train", log, "--out", store, *options]
    for command in (["simulate", "--out", log, "--cases", "300"], train):
        subprocess.run([FLOORCAST, *command], check=True, stdout=subprocess.DEVNULL)
    return store


class ServerProcess:
    def __init__(self, model_store, folder, **settings):
        self.state, self.log = folder / "state", folder / "server.log"
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = http_client(self.url)
        self.command = [FLOORCAST, "serve", "--model", model_store, "--state", self.state]
        settings = {f"FLOORCAST_{name.upper()}": str(value) for name, value in settings.items()}
        self._environment = os.environ | settings
        self._environment |= {"FLOORCAST_PORT": str(port), "OMP_NUM_THREADS": "1"}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.http.close()

    def start(self):
        with self.log.open("ab") as log:
            self.process = popen(self.command, env=self._environment, stderr=log)
        until(self.is_ready)

    def stop(self, signal):
        self.process.send_signal(signal)
        return self.process.wait(PATIENCE_SECONDS)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return is_ready(self.http)

    def limit_files(self, size=resource.RLIM_INFINITY):
        """Writes past `size` in any file fail, as on a full disk. This needs no privileges."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def is_ready(http):
    try:
        return http.get("/readyz").is_success
    except httpx.TransportError:
        return False


def metric(http, name):
    lines = http.get("/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def sent_events(response):
    """The fields of each server-sent event that has data."""
    event = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            event[name] = value
        else:
            if "data" in event:
                yield event
            event = {}
