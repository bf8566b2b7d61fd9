"""Follows a store's pointer, on a thread of its own: loading a version must not hold up events."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from time import monotonic

from floorcast.eventlog import FloorcastError
from floorcast.models import Model, ModelStore

POLL_SECONDS = 1
RETRY_SECONDS = 30  # a refused version may be one that is still being copied in

logger = logging.getLogger(__name__)


class ModelWatch:
    def __init__(self, store: ModelStore, device: str) -> None:
        self._store, self._device = store, device
        self.model = store.load(store.current(), device)
        self._refused, self._retry_at, self._fault = "", 0.0, ""

    def poll(self) -> None:
        try:
            version = self._store.current()
            is_waiting = version == self._refused and monotonic() < self._retry_at
            if version == self.model.version or is_waiting:
                return
            self._refused, self._retry_at = version, monotonic() + RETRY_SECONDS
            model = self._store.load(version, self._device)
            if model.card.config.chart_size != self.model.card.config.chart_size:
                raise FloorcastError(f"Version {version} sees other cases differently: restart")
        except Exception as error:  # a remote store has errors of its own, and none may end this
            if str(error) != self._fault:
                logger.error("Version %s serves on. %s", self.model.version, error)
            self._fault = str(error)
        else:
            self.model, self._refused, self._fault = model, "", ""
            logger.info("Took up version %s", version)


@contextmanager
def following(store: str | Path, device: str) -> Iterator[Callable[[], Model]]:
    """Yields what an engine takes as its `model`. A store that is bad at the start is refused."""
    watch, stop = ModelWatch(ModelStore(store), device), Event()

    def follow() -> None:
        while not stop.wait(POLL_SECONDS):
            watch.poll()

    thread = Thread(target=follow, name="models", daemon=True)
    thread.start()
    try:
        yield lambda: watch.model
    finally:
        stop.set()
        thread.join(POLL_SECONDS)  # a thread that is inside PyTorch at exit aborts the process
