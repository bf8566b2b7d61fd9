"""Posts a workload to `floorcast serve` while faults strike it, and has the run verified."""

import json
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, count, islice
from math import inf
from zlib import crc32

import httpx
import msgspec
from chaos.server_process import http_client, metric, sent_events, until
from chaos.verifier import parse_event, verify
from chaos.workload import messages

from floorcast.eventlog.durations import as_datetime
from floorcast.stream import Engine, EngineSettings, replay
from floorcast.stream.server.store import StateReader
from floorcast.stream.server.turns import BATCH_MESSAGES, SLICE_MESSAGES

PRODUCERS = 3
LARGE = BATCH_MESSAGES + 100
"""The size of the first producer's large requests, which the server applies in slices."""
FEEDS = ("predictions", "alerts")
SETTINGS = {"quiet_feed_hours": 0}
"""For the server. The wall clock then fires no alert, so a replay must raise the very same."""


def kill(server):
    server.stop(signal.SIGKILL)
    server.start()


def kill_within_large_request(server):
    with closing(StateReader(server.state)) as reader:
        until(reader.pending_slices)
        until(lambda: len(reader.pending_slices()) * SLICE_MESSAGES < LARGE)
    kill(server)


def terminate(server):
    assert server.stop(signal.SIGTERM) == 0, server.log.read_text()
    server.start()


def freeze(server):
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    server.process.send_signal(signal.SIGCONT)


def fill_disk(server):
    _refuse_writes(server)
    server.limit_files()
    until(server.is_ready)


def fill_disk_and_kill(server):
    _refuse_writes(server)
    kill(server)


def _refuse_writes(server):
    server.limit_files(0)
    event = {
        "case_id": "never accepted",
        "activity": "Turning",
        "timestamp": "2020-01-01T00:00:00Z",
    }
    for _ in range(20):
        assert server.http.post("/events", json=event).status_code == 503
    assert not server.is_ready()


class _Producer:
    """Owns a share of the cases, so that their order of arrival is its order of sending."""

    def __init__(self, url, arrived, over):
        self.answered, self.rejected, self.trouble = 0, [], Counter()
        self._url, self._arrived, self._over = url, arrived, over
        self._without_id = Counter()

    def send_all(self, workload, sizes):
        with http_client(self._url) as self._http, self._arrived.open("wb") as self._log:
            while not self._over.is_set() and (batch := list(islice(workload, next(sizes)))):
                self._send(batch)
                self.answered += len(batch)

    def _send(self, batch):
        while batch and not self._over.is_set():
            try:
                answer = self._http.post("/events", content=b"\n".join(batch))
            except httpx.ConnectError:
                time.sleep(0.05)
            except httpx.TransportError:
                self.trouble["unanswered"] += 1
                batch = self._left_to_send(batch)
            else:
                if "pending" in answer.json():  # Its later rejections are not known.
                    self.trouble["pending at a stop"] += 1
                    batch = self._left_to_send(batch)
                    continue
                if answer.status_code != 503:
                    assert answer.status_code in (200, 422), answer.text
                    self.rejected += [batch[r["index"]] for r in answer.json()["rejected"]]
                    self._note(batch)
                    return
                self.trouble["refused"] += 1
                time.sleep(0.05)

    def _left_to_send(self, batch):
        """A request is applied whole or not at all, so one event with no id tells which."""
        witness = next(filter(None, map(_case_of_event_without_id, batch)), None)
        if witness is None:
            return batch
        stored = until(lambda: self._get(f"/cases/{witness}")).json().get("events", [])
        if sum("event_id" not in event for event in stored) == self._without_id[witness]:
            return batch
        self.trouble["unanswered but applied"] += 1
        self._note(batch)
        return [raw for raw in batch if not _case_of_event_without_id(raw)]

    def _get(self, path):
        with suppress(httpx.TransportError):
            answer = self._http.get(path)
            return answer.status_code != 503 and answer

    def _note(self, batch):
        self._log.writelines(raw + b"\n" for raw in batch)
        self._without_id.update(map(_case_of_event_without_id, batch))


def _case_of_event_without_id(raw):
    event = parse_event(raw)
    return event and "event_id" not in event and event["case_id"]


class ServerRun:
    """Three producers post, and readers follow the predictions and alerts as server-sent events."""

    def __init__(self, server, model, folder, total, seed, hooked=()):
        """`hooked` is the list of bodies that the server's webhook gets, if it has one."""
        self._hooked = hooked
        self._server, self._model, self._total, self._seed = server, model, total, seed
        self._arrived = [folder / f"arrived-{number}" for number in range(PRODUCERS)]
        self._outputs = {feed: folder / feed for feed in FEEDS}
        self._over = threading.Event()
        self._producers = [_Producer(server.url, path, self._over) for path in self._arrived]
        self._case_ids, self._cursors, self.cases_stored = set(), dict.fromkeys(FEEDS, 0), 0

    @property
    def cases_sent(self):
        return len(self._case_ids)

    def trouble(self):
        return sum((producer.trouble for producer in self._producers), Counter())

    def run(self, acts, largest_batch, large_every):
        """`acts` holds (share of the workload, what to do to the server there), in order."""
        with ThreadPoolExecutor(PRODUCERS + len(FEEDS)) as pool:
            sizes = largest_batch, large_every
            self._threads = [pool.submit(self._produce, n, *sizes) for n in range(PRODUCERS)]
            self._threads += [pool.submit(self._follow, feed) for feed in FEEDS]
            try:
                for share, act in acts:
                    self._wait(lambda share=share: self._answered() >= share * self._total)
                    act(self._server)
                self._wait(lambda: self._answered() == self._total)
                self._wait(self._is_caught_up)
            finally:
                self._over.set()

    def verify(self):
        engine = Engine(self._model, EngineSettings(**SETTINGS))
        return verify(
            _lines(self._arrived),
            _lines(self._outputs.values()),
            undisturbed_outputs(engine, self._in_order_of_arrival()),
            cases=self._stored_cases(),
            rejected=[raw for producer in self._producers for raw in producer.rejected],
            same_order=True,
        )

    def webhook_matches_feed(self):
        """Whether it got the feed's alerts in the feed's order, apart from repeats."""
        first_heard = list({alert["id"]: alert for alert in self._hooked}.values())
        return first_heard == list(map(json.loads, _lines([self._outputs["alerts"]])))

    def _in_order_of_arrival(self):
        """Each new event got a prediction, so that feed shows how the producers took turns."""
        sources = [_new_events(_lines([path])) for path in self._arrived]
        for line in _lines([self._outputs["predictions"]]):
            yield from islice(sources[_producer_of(json.loads(line)["case_id"])], 1)
        yield from chain(*sources)

    def _answered(self):
        return sum(producer.answered for producer in self._producers)

    def _is_caught_up(self):
        pages = (self._server.http.get(f"/{feed}?after={self._cursors[feed]}") for feed in FEEDS)
        is_read = not any(page.json()["items"] for page in pages)
        is_hook_behind = self._hooked and metric(self._server.http, "floorcast_webhook_backlog")
        return is_read and not is_hook_behind

    def _wait(self, condition):
        """Gives up when a thread fails, or when nothing has moved for long."""
        while not condition():
            before = self._progress()
            until(lambda before=before: self._progress() != before or condition())

    def _progress(self):
        for thread in self._threads:
            if thread.done():
                thread.result()
        return self._answered(), len(self._hooked), *self._cursors.values()

    def _produce(self, number, largest_batch, large_every):
        def own_messages():
            for sent in messages(self._total, self._seed, steps_of(self._model)):
                if _producer_of(sent.case_id) == number:
                    if b'"due"' in sent.raw:  # Each case's first event has it.
                        self._case_ids.add(sent.case_id)
                    yield sent.raw

        rng = random.Random(self._seed + number)
        is_large = (number == 0 and n % large_every == 0 for n in count())
        # A request that overtakes a large one does not move the clock, as it would in the replay.
        # That makes no difference once the large one's first slice has put the clock far ahead.
        if number:
            until(lambda: self._cursors["predictions"] or self._over.is_set())
        sizes = (LARGE if each else rng.randint(1, largest_batch) for each in is_large)
        self._producers[number].send_all(own_messages(), sizes)

    def _follow(self, feed):
        with http_client(self._server.url) as http, self._outputs[feed].open("w") as out:
            while not self._over.wait(0.05):
                resume = {"headers": {"Last-Event-ID": str(self._cursors[feed])}, "timeout": 1}
                with (
                    suppress(httpx.TransportError),
                    http.stream("GET", f"/{feed}/stream", **resume) as stream,
                ):
                    for event in sent_events(stream.raise_for_status()):
                        assert "event" not in event, f"the reader fell behind retention: {event}"
                        print(event["data"], file=out)
                        self._cursors[feed] = int(event["id"])

    def _stored_cases(self):
        for case_id in self._case_ids:
            if (answer := self._server.http.get(f"/cases/{case_id}")).status_code != 404:
                self.cases_stored += 1
                page = self._server.http.get("/board/order", params={"case_id": case_id}).json()
                yield json.dumps(answer.json() | {"alerts": page["outlook"]["alerts"]})


def _producer_of(case_id):
    return crc32(case_id.encode()) % PRODUCERS


def _new_events(arrived):
    known_ids = set()
    for raw in arrived:
        if (event := parse_event(raw)) and event.get("event_id") not in known_ids:
            if "event_id" in event:
                known_ids.add(event["event_id"])
            yield raw


def undisturbed_outputs(engine, messages):
    for step in replay(engine, messages):
        alerts = [msgspec.to_builtins(each) | _probably_done(engine, each) for each in step.alerts]
        yield from map(msgspec.json.encode, chain(step.predictions, alerts))


def _probably_done(engine, alert):
    """From when the alert's case counts as probably done, if it has had no message since."""
    case = alert.case_id and engine.case(alert.case_id)
    if not (case and case.alert_times and alert.id.startswith(f"{case.prediction.id}/")):
        return {}
    time = case.alert_times.probably_done_at
    return {"probably_done": {"timestamp": as_datetime(time)}} if time < inf else {}


def steps_of(model):
    return [(activity, None) for activity in model.card.vocabulary.activities]


def _lines(paths):
    for path in paths:
        with path.open("rb") as lines:
            yield from (line.removesuffix(b"\n") for line in lines)
