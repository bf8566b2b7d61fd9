"""Sets this checkout beside the first release, which it takes from git.

output  Replays the same logs with the same models, and says how predictions and alerts differ.
speed   Times `floorcast replay` and a one-event `Engine.step`, the two versions in turns.
floor   Times `replay` of a job shop. This checkout simulates its floor, and the first one cannot.

The first release trains every model but the one with a floor. With --folder, the models and its
output are kept there and used again, and `commands.txt` lists the commands that made them.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from difflib import SequenceMatcher
from math import isclose
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measuring import heading, row
from shop_logs import write_job_shop

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
COMMIT = "13107f0"
FLOORCAST = Path(sys.executable).with_name("floorcast")

# A float32 network's last digits depend on the shape of its batch, and outputs are rounded.
PROBABILITY_TOLERANCE = 2e-3
SECONDS_TOLERANCE = {"rel_tol": 2e-3, "abs_tol": 1.01}
ALERT_SECONDS_TOLERANCE = 2

FEW, MANY = 20_000, 220_000  # events in the short and in the long log
GOING_LIVE = """\
target_days = 30
activity_separator = " - "

[end_quantity]
activity = "Packing"
done = "Qty Completed"
ordered = "Work Order  Qty"
share = 0.9
"""
WRITE_LOGS = f"""
from floorcast.eventlog import simulate, write_log
events = simulate(cases={MANY // 8}, seed=2)
for size in ({FEW}, {MANY}):
    for ending in ("jsonl", "csv"):
        write_log(events[:size], f"shop-{{size}}.{{ending}}")
"""
SHOP_DAYS = 200, 2000  # in the history that is learned, and in the long log
TIME_SINGLE_STEPS = f"""
import gc, time
from datetime import UTC, datetime
from floorcast.models import load_model
from floorcast.stream import Engine
gc.set_threshold(50_000)
engine = Engine(load_model("shop.model", "cpu"))
lines = open("shop-{FEW}.jsonl", "rb").read().splitlines()
for part in (lines[:500], lines[500:3500]):  # The first part only warms the engine up.
    started = time.process_time()
    for line in part:
        assert engine.step([line], datetime.now(UTC)).predictions
print((time.process_time() - started) / len(part))
"""


class Version:
    """Runs the source in one checkout, with `folder` as the working directory."""

    def __init__(self, name, checkout, folder):
        self.name, self._folder = name, folder
        # The folders of a checkout are the subpackages of `floorcast`, which has no file itself.
        package = folder / f"path-{name}" / "floorcast"
        package.parent.mkdir(exist_ok=True)
        package.unlink(missing_ok=True)
        package.symlink_to(checkout.resolve())
        self._environment = os.environ | {"PYTHONPATH": str(package.parent), "OMP_NUM_THREADS": "1"}
        found = self.python("import floorcast.stream; print(floorcast.stream.__file__)").strip()
        assert Path(found).resolve().is_relative_to(checkout.resolve()), found

    def python(self, script):
        return self._run(sys.executable, "-c", script)

    def floorcast(self, *arguments):
        """Returns the CPU seconds that the command took."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        self._run(FLOORCAST, *arguments)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    def make(self, product, *arguments):
        """Runs a command unless it has made `product` before."""
        journal = self._folder / "commands.txt"
        line = f"{shlex.join(['floorcast', *map(str, arguments)])}\n"
        if not ((self._folder / product).exists() and line in journal.read_text()):
            self.floorcast(*arguments)
            with journal.open("a") as file:
                file.write(line)

    def _run(self, *command):
        options = {"cwd": self._folder, "env": self._environment, "text": True}
        done = subprocess.run(command, capture_output=True, **options)
        if done.returncode:
            sys.exit(f"{self.name}: {shlex.join(map(str, command))} failed:\n{done.stderr}")
        return done.stdout


def unpack_first_release(folder):
    checkout = folder / f"checkout-{COMMIT}"
    if not (checkout / "pyproject.toml").exists():
        checkout.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=checkout, check=True)
    return checkout


class Replay(NamedTuple):
    name: str
    model: str
    history: str | Path
    """The log that the model learns from."""
    log: str | Path
    settings: tuple = ()
    """Flags for both `train` and `replay`."""
    rules: tuple = ()


def replays():
    shop = ("shop.model", "shop-past.csv", "shop.csv")
    yield Replay("shop", *shop)
    yield Replay(
        "shop-rules", *shop, rules=("--rules", f"checkout-{COMMIT}/deploy/shop/rules.decl")
    )
    if not DATA.is_dir():
        print(f"The public logs are not in {DATA}, so only the shop is compared.")
        return
    production, drift = [DATA.resolve() / "Production_Data.csv.gz"] * 2, DATA.resolve() / "drift"
    yield Replay("production", "production.model", *production)
    yield Replay("production-live", "production-live.model", *production, ("--config", "live.toml"))
    helpdesk = [drift / f"helpdesk_{part}.xes.gz" for part in ("train", "test")]
    yield Replay(
        "helpdesk", "helpdesk.model", *helpdesk, rules=("--rules", drift / "helpdesk.decl")
    )


def train_on_shop(first):
    first.make("shop-past.csv", "simulate", "--out", "shop-past.csv", "--cases", "300")
    first.make("shop.model", "train", "shop-past.csv", "--out", "shop.model")


def output(first, now, options):
    folder = options.folder
    (folder / "live.toml").write_text(GOING_LIVE)
    train_on_shop(first)
    changing = ("--cases", "1000", "--seed", "1", "--change-at", "0.7")
    first.make("shop.csv", "simulate", "--out", "shop.csv", *changing)
    for name, model, history, log, settings, rules in replays():
        if options.only and name not in options.only:
            continue
        first.make(model, "train", history, "--out", model, *settings)
        files = {
            version: [f"{name}.{version.name}.{feed}.jsonl" for feed in ("predictions", "alerts")]
            for version in (first, now)
        }
        command = ("replay", log, "--model", model, *settings, *rules)
        predictions, alerts = files[first]
        first.make(alerts, *command, "--output", predictions, "--alerts", alerts)
        predictions, alerts = files[now]
        now.floorcast(*command, "--output", predictions, "--alerts", alerts)
        for feed, compare, *pair in zip(
            ("predictions", "alerts"), (compare_predictions, compare_alerts), *files.values(),
            strict=True,
        ):  # fmt: skip
            old, new = ([*map(json.loads, (folder / f).read_bytes().splitlines())] for f in pair)
            show(f"{name}: {len(old):,} {feed} before and {len(new):,} now", compare(old, new))


def show(title, differences):
    by_kind = defaultdict(list)
    for kind, output_id, example in differences:
        by_kind[kind].append((output_id, example))
    differing = {output_id for found in by_kind.values() for output_id, _ in found}
    print(f"{title}; {len(differing):,} differ", flush=True)
    for kind, found in sorted(by_kind.items()):
        print(f"  {len(found):,} {kind}")
        for output_id, example in found[:3]:
            print(f"      {output_id}: {example:.400}")


def compare_predictions(old, new):
    """Yields the kind of each difference, the id of the output, and the difference in words."""
    before, now = ({each["id"]: each for each in side} for side in (old, new))
    for key in before | now:
        if key not in before or key not in now:
            yield "missing" if key in before else "new", key, (before | now)[key]["timestamp"]
            continue
        for field in before[key] | now[key]:
            was, became = before[key].get(field), now[key].get(field)
            if not agree(field, was, became):
                yield f"with another {field}", key, f"{was} became {became}"


def agree(field, was, became):
    if was == became or was is None or became is None:
        return was == became
    if field == "next_activities":
        return rankings_agree(was, became)
    if isinstance(was, list):
        pairs = zip(was, became, strict=False)
        return len(was) == len(became) and all(agree(field, *pair) for pair in pairs)
    if isinstance(was, dict):
        return all(agree(f"{field}.{key}", was.get(key), became.get(key)) for key in was | became)
    if "seconds" in field:
        return isclose(was, became, **SECONDS_TOLERANCE)
    return "probability" in field and abs(was - became) <= PROBABILITY_TOLERANCE


def rankings_agree(*rankings):
    """Ties may swap places, or swap with the first activity that did not make the list."""
    was, became = ({each["activity"]: each["probability"] for each in rows} for rows in rankings)
    return len(was) == len(became) and all(
        abs(was.get(name, min(was.values())) - became.get(name, min(became.values())))
        <= PROBABILITY_TOLERANCE
        for name in was | became
    )


def compare_alerts(old, new):
    """As `compare_predictions`. Each case's alerts must also come in the same order."""
    before, now = ({each["id"]: each for each in side} for side in (old, new))
    for key, alert in (before | now).items():
        what = f"{alert['kind']} {alert['status']}"
        if key not in before or key not in now:
            said = f"{alert['timestamp']} {alert['message']}"
            yield f"{'missing' if key in before else 'new'}: {what}", key, said
            continue
        times = [datetime.fromisoformat(side[key]["timestamp"]) for side in (before, now)]
        if abs(times[1] - times[0]).total_seconds() > ALERT_SECONDS_TOLERANCE:
            yield f"at another time: {what}", key, f"{times[0]} became {times[1]}"
        for field in ("case_id", "message", "rule"):
            if (was := before[key].get(field)) != (became := now[key].get(field)):
                yield f"with another {field}: {what}", key, f"{was!r} became {became!r}"
    if len(new) > len(now):
        yield "with repeated ids", "all", f"{len(new) - len(now)} repeats"
    orders = defaultdict(lambda: ([], []))
    for side, alerts in enumerate((before, now)):
        for key in filter(lambda key: key in before and key in now, alerts):
            orders[before[key]["case_id"]][side].append(key)
    for was, became in orders.values():
        for change, start, end, *_ in SequenceMatcher(a=was, b=became).get_opcodes():
            for key in was[start:end] if change != "equal" else ():
                yield "in another order", key, f"place {was.index(key)} became {became.index(key)}"


def speed(first, now, options):
    """Starting is no part of an event's cost, so a short log's time is taken off a long one's."""
    train_on_shop(first)
    if not (options.folder / f"shop-{MANY}.csv").exists():
        first.python(WRITE_LOGS)

    def replaying(ending):
        def seconds(version):
            flags = ("--model", "shop.model", "--output", "timed.jsonl")
            few, many = (
                version.floorcast("replay", f"shop-{size}.{ending}", *flags) for size in (FEW, MANY)
            )
            return (many - few) / (MANY - FEW)

        return seconds

    heading("CPU time an event", "first release", "now", "ratio (least to most)")
    for what, seconds in {
        "`replay` of JSON Lines": replaying("jsonl"),
        "`replay` of CSV": replaying("csv"),
        "a one-event `Engine.step`": lambda version: float(version.python(TIME_SINGLE_STEPS)),
    }.items():
        turns = [(seconds(first), seconds(now)) for _ in range(options.repeats)]
        report(what, turns, lambda seconds: f"{seconds * 1e6:,.1f} µs")


def floor(first, now, options):
    logs = [options.folder / f"job-shop-{days}.csv" for days in SHOP_DAYS]
    sizes = list(map(write_job_shop, logs, SHOP_DAYS))
    models = {version: f"job-shop-{version.name}.model" for version in (first, now)}
    for version, model in models.items():
        version.make(model, "train", logs[0], "--out", model)
    heading("CPU time of `replay`", "first release", "now", "ratio (least to most)")
    for log, events in zip(logs, sizes, strict=True):
        command = ("replay", log, "--output", "timed.jsonl", "--model")
        turns = [
            [version.floorcast(*command, model) for version, model in models.items()]
            for _ in range(options.repeats)
        ]
        report(f"a job shop's {events:,} events", turns, lambda seconds: f"{seconds:.1f} s")


def report(what, turns, show):
    """Medians. Each turn has the first release's seconds, and then this checkout's."""
    sides = (show(median(side)) for side in zip(*turns, strict=True))
    ratios = [new / old for old, new in turns]
    row(what, *sides, f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def main():
    parts = {"output": output, "speed": speed, "floor": floor}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts, help="unless given, all")
    parser.add_argument("--folder", type=Path, help="where to keep what the first release made")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the replays to compare")
    parser.add_argument("--repeats", type=int, default=5, help="turns of each timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder = (options.folder or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "commands.txt").touch()
        first = Version("first", unpack_first_release(folder), folder)
        now = Version("now", ROOT, folder)
        for name in [options.part] if options.part else parts:
            parts[name](first, now, options)


if __name__ == "__main__":
    main()
