"""What each feature costs at a usual size and at ten times that, as Markdown tables.

    benchmarks/features.py [readers] [commands] [messages] [guidance] [timed_rules] [presets]
                           [explanations] [long_cases]

Times are CPU time. Each run but a training has a process of its own, so its caches start cold.
Ten times the size should cost no more than ten times as much.
"""

import gc
import os
import random
import time
from functools import cache, partial
from itertools import cycle, permutations
from multiprocessing import get_context
from pathlib import Path
from zoneinfo import ZoneInfo

os.environ.setdefault("OMP_NUM_THREADS", "1")

import msgspec
from measuring import cpu_timed, heading, row, run_parts, spawned
from shop_logs import FOLDER, PLANT_NAMES, ZONE, events, log_file, orders, plant_frame

from floorcast import models
from floorcast.eventlog import SHOP_CALENDAR, Decoder, LogFormat, Order, simulate
from floorcast.eventlog.history import settled_traces
from floorcast.models.papers.presets import PRESETS
from floorcast.rules import Monitor, load_rules
from floorcast.rules.declare import parse_declare
from floorcast.stream import Engine, EngineSettings, replay
from floorcast.training import train

EVENTS = 10_000
RULES = {
    "Declare": """
        Precedence[Laser Marking, Packing] | | |
        Response[Heat Treatment, Grinding] | | |
        Not Chain Succession[Sawing, Packing] | | |""",
    "Declare with data conditions": """
        Response[Turning, Lapping] |A.material is Titanium and A.quantity > 12 | |
        Absence[Final Inspection] |A.resource is Quality 1 |
        Response[Rework, Final Inspection] | |different resource |""",
    "Declare with times": """
        Response[Sawing, Packing] | | |0,5,d
        Precedence[Heat Treatment, Grinding] | | |2,96,h
        Response[Rework, Final Inspection] | | |""",
}


@cache
def shop_model():
    models.save_model(train(simulate(300, seed=7), device="cpu").model, FOLDER / "model")
    return models.load_model(FOLDER / "model", "cpu")


def memory(name):
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) / 1024


def forked(work):
    """The seconds and the megabytes that `work` takes. Polars would hang in it, after a fork."""

    def measure():
        before, started = memory("VmRSS"), time.process_time()
        work()
        sender.send((time.process_time() - started, memory("VmHWM") - before))

    gc.freeze()  # or a collection in the child would walk all that the benchmark holds
    receiver, sender = get_context("fork").Pipe(duplex=False)
    child = get_context("fork").Process(target=measure)
    child.start()
    sender.close()
    child.join()
    return receiver.recv()


def command(*arguments):
    imports, has_torch = "from floorcast.cli.main import main", "'torch' in sys.modules"
    return spawned(imports, "main()", *arguments, fact=has_torch, from_launch=True)


def growth(usual, large):
    """Of time, as a ratio; then of the memory that the work added."""
    return f"{large[0] / usual[0]:.1f} times; {usual[1]:.0f} to {large[1]:.0f} MB"


def readers():
    heading("reading", f"{EVENTS:,} events", "ten times as many", "growth")
    kinds = {"csv": "CSV", "plant.csv": "CSV in a plant's own format", "xlsx": "Excel"}
    kinds |= {"parquet": "Parquet", "xes": "XES", "jsonl": "JSON Lines"}
    imports = "from floorcast.eventlog import LogFormat, read_log"
    read = f"read_log(sys.argv[1], LogFormat(timezone={ZONE!r}))"
    calls = {f"`read_log`, {name}": (kind, read) for kind, name in kinds.items()}
    calls["`read_log`, CSV, then `messages`"] = "csv", f"for _ in {read}.messages(): pass"
    calls["`read_log`, CSV, then `traces`"] = "csv", f"{read}.traces()"
    for name, (kind, call) in calls.items():
        runs = [spawned(imports, call, log_file(kind, n)) for n in (EVENTS, 10 * EVENTS)]
        row(name, *(f"{run[0]:.2f} s" for run in runs), growth(*runs))


def commands():
    shop_model()
    model, rules = ("--model", FOLDER / "model"), rule_file("Declare")
    heading("command", "start-up (20 events)", f"{EVENTS:,} events", "ten times", "growth")
    for name, *rest in (
        ("inspect",),
        ("convert", FOLDER / "out.jsonl"),
        ("convert", FOLDER / "out.csv"),
        ("rules check", rules),
        ("rules mine",),
        ("explain", *model, "--case", "WO-0"),
    ):
        sizes = (20 if name != "rules mine" else 200, EVENTS, 10 * EVENTS)
        runs = [command(*name.split(), log_file("csv", n), *rest) for n in sizes]
        to = f" to {rest[0].suffix}" if name == "convert" else ""
        times = [f"{run[0]:.2f} s" for run in runs]
        row(f"`{name}`{to}", times[0] + ", PyTorch" * runs[0][2], *times[1:], growth(*runs[1:]))
    for name, *rest in (
        ("--help",),
        ("simulate", "--cases", 2, "--out", FOLDER / "out.csv"),
        ("models list", *model),
        ("routes", *model, "--out", FOLDER / "routes.html"),
        ("replay", log_file("csv", 20), *model, "--output", FOLDER / "out.jsonl"),
    ):
        seconds, _, has_torch = command(*name.split(), *rest)
        row(f"`{name}`", f"{seconds:.2f} s" + ", PyTorch" * has_torch, "", "", "")


def messages():
    heading("decoding a message", "µs")
    own = msgspec.to_builtins(events(EVENTS))
    types = dict.fromkeys(("part", "material", "customer", "priority", "family"), "text")
    known = {"timezone": ZONE, "attribute_types": types | {"quantity": "number"}}
    local = [
        message | {n: f"{getattr(event, n).astimezone(ZoneInfo(ZONE)):%FT%T}" for n in times}
        for event, message in zip(events(EVENTS), own, strict=True)
        for times in [("timestamp", "start_timestamp", "due")]
    ]
    for name, sent, columns in (
        ("floorcast's own", own, {}),
        ("with local times", local, {}),
        ("in Debezium's envelope", [{"op": "c", "after": message} for message in own], {}),
        ("a plant's names and dates", plant_frame(EVENTS).to_dicts(), PLANT_NAMES),
    ):
        decode = Decoder(LogFormat(**known, columns=columns)).decode
        raw = list(map(msgspec.json.encode, sent))
        seconds, _ = forked(partial(list, map(decode, raw)))
        row(name, f"{seconds / len(raw) * 1e6:.1f}")


def serve(model, sent, rules=None, **settings):
    encode = msgspec.json.Encoder().encode_lines
    for step in replay(Engine(model, EngineSettings(**settings), rules=rules), sent):
        assert not step.rejections
        encode(step.predictions)


def serving(name, model, count, rules=None, planned=False, **settings):
    run = partial(serve, model, rules=rules, **settings)
    runs, sizes = [], ((count, 1), (10 * count, 1), (count, 10))
    for size in sizes:
        sent = with_plans(events(*size)) if planned else events(*size)
        runs.append(forked(partial(run, list(map(msgspec.json.encode, sent)))))
    costs = (f"{run[0] / n * 1e6:,.0f} µs" for run, (n, _) in zip(runs, sizes, strict=True))
    row(name, f"{count:,}", *costs, growth(*runs[:2]))


def serving_heading(title):
    heading(
        title, "events", "an event", "in ten times as many", "in cases ten times as long", "growth"
    )


def with_plans(steps):
    plans = [
        Order(
            t[0].case_id,
            t[0].start_timestamp,
            route=[e.activity for e in t if e.activity != "Rework"],
        )
        for t in settled_traces(steps)
    ]
    return sorted(plans + steps, key=lambda message: message.timestamp)


@cache
def kept_orderings():
    """Every Response and Precedence that the shop's orders keep."""
    pairs = permutations(shop_model().card.vocabulary.activities, 2)
    lines = [f"{t}[{a}, {b}]" for a, b in pairs for t in ("Response", "Precedence")]
    monitor = Monitor(parse_declare("\n".join(lines), str))
    broken = {number for trace in orders()[:300] for number in monitor.run(trace).unmet}
    return [line for number, line in enumerate(lines) if number not in broken]


def rule_file(kind):
    path = FOLDER / "rules.decl"
    if kind in RULES:
        path.write_text(RULES[kind])
    elif kind == "many":
        path.write_text("\n".join(kept_orderings()[:30]))
    else:
        routes = models.key_routes(shop_model())
        path = path.with_suffix(f".{kind}")
        (models.write_bpmn if kind == "bpmn" else models.write_pnml)(routes, path)
    return path


def guidance():
    serving_heading("the engine, with")
    model, count = shop_model(), EVENTS // 2
    serving("nothing more", model, count)
    serving("a calendar", model, count, calendar=SHOP_CALENDAR)
    serving("planned routes", model, count, planned=True)
    others = {"many": "30 Declare rules", "pnml": "a Petri net", "bpmn": "BPMN"}
    for kind in (*RULES, *others):
        serving(others.get(kind, kind), model, count, load_rules(rule_file(kind)))
    for decoder in ("greedy", "beam"):
        serving(f"{decoder} search", model, count // 5, decoder=decoder)
    rules = load_rules(rule_file("Declare"))
    serving("beam search and Declare", model, count // 5, rules, decoder="beam")


def timed_rules():
    heading("an event, with time windows that", "10 rules", "100", "1,000", "1,000 against 100")
    sent, draw = list(map(msgspec.json.encode, events(EVENTS // 20))), random.Random(0)
    orderings, path = draw.sample(kept_orderings(), len(kept_orderings())), FOLDER / "timed.decl"
    serve(shop_model(), sent)
    for name, (least, most) in {
        "every order keeps": (lambda: 0, lambda: draw.uniform(1000, 9000)),
        "hurry most routes": (lambda: 0, lambda: draw.uniform(24, 500)),
        "also make steps wait": (lambda: draw.uniform(0, 1), lambda: draw.uniform(24, 500)),
    }.items():
        costs = []
        for count in (10, 100, 1000):
            lines = zip(cycle(orderings), range(count))
            path.write_text("\n".join(f"{x} | | |{least():.3f},{most():.3f},h" for x, _ in lines))
            costs.append(forked(partial(serve, shop_model(), sent, load_rules(path)))[0])
        times = (f"{seconds / len(sent) * 1000:.2f} ms" for seconds in costs)
        row(name, *times, f"{costs[2] / costs[1]:.1f} times")


def long_cases():
    heading(f"`train` on {4 * EVENTS:,} events in cases of about", "time", "against 10 steps")
    shop_model()  # loads the code and the compiled simulation
    usual = None
    for joined in (1, 20, 200):
        seconds, _ = cpu_timed(partial(train, device="cpu"), events(4 * EVENTS, joined))
        usual = usual or seconds
        row(f"{10 * joined:,} steps", f"{seconds:.0f} s", f"{seconds / usual:.2f}")


def presets():
    serving_heading("preset")
    history = simulate(30, seed=7)
    for name in PRESETS:
        trained = train(history, config=models.preset(name, max_rounds=1), device="cpu")
        models.save_model(trained.model, FOLDER / name)
        serving(f"`{name}`", models.load_model(FOLDER / name, "cpu"), 400)


def explanations():
    heading("from Python", "usual", "ten times", "growth")
    model = shop_model()
    cases = [max(settled_traces(events(1000, joined)), key=len)[: 8 * joined] for joined in (1, 10)]
    growths = [models.Growth(max_routes=n, threshold=0.001) for n in (6, 60)]
    for name, works in {
        "`explain`, 8 steps": [partial(models.explain, model, case) for case in cases],
        "`sweep`, 8 steps": [partial(models.sweep, model, case, "quantity") for case in cases],
        "`key_routes`, 6 routes": [partial(models.key_routes, model, None, g) for g in growths],
    }.items():
        works[0]()  # a model's sample of cases is read on first use
        runs = list(map(forked, works))
        row(name, *(f"{run[0] * 1000:,.0f} ms" for run in runs), growth(*runs))


if __name__ == "__main__":
    run_parts(readers, commands, messages, guidance, timed_rules, presets, explanations, long_cases)
