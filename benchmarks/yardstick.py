"""Scores the default model with the independent yardstick in ../shared, through the command line.

python benchmarks/yardstick.py [LOG ...]

The shops with queues are scored at each midnight too, and again without their start times.
"""

import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import mean

import polars as pl

ROOT = Path(__file__).resolve().parents[1]
YARDSTICK = ROOT.parent / "shared" / "yardstick"
WORK = ROOT / "build" / "yardstick"
FLOORCAST = Path(sys.executable).with_name("floorcast")
LOGS = ["production", "wtmp", "helpdesk", "bpic2012_a", "bpic2012_o", "bpic2012_w"]
LOGS += ["work_orders", "academic_credentials", "smart_factory", "container_port"]
SHOPS = ["jobshop1", "jobshop2", "jobshop3", "loan_waves"]
FIGURES = {"accuracy": max, "next_mae_days": min, "remaining_mae_days": min, "suffix_dls": max}


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def yardstick(*arguments):
    python = WORK / "venv" / "bin" / "python"
    if not python.exists():
        run(sys.executable, "-m", "venv", WORK / "venv")
        run(python, "-m", "pip", "install", "-r", YARDSTICK / "requirements.txt")
    return run(python, "-B", YARDSTICK / "yardstick.py", *arguments)


def measure(split):
    """Our figures, and the better baseline's."""
    folder = WORK / split.replace(":", "-")
    baselines, store, predictions = (folder / n for n in ("baselines.json", "model", "out.jsonl"))
    if not baselines.exists():
        yardstick("split", split, folder)
        baselines.write_text(yardstick("baselines", split))
    started = time.perf_counter()
    run(FLOORCAST, "train", folder / "history.csv", "--out", store)
    seconds = time.perf_counter() - started
    run(FLOORCAST, "replay", folder / "stream.csv", "--model", store, "--output", predictions)
    ours = json.loads(yardstick("score", split, predictions)) | {"seconds": seconds}
    return {"ours": ours} | json.loads(baselines.read_text())


def score_shop(shop, with_starts):
    """Our figures at each event and at each midnight."""
    folder = WORK / f"{shop}-{'with' if with_starts else 'without'}-starts"
    history, stream = folder / "history.csv", folder / "stream.csv"
    store, predictions, daily = (folder / n for n in ("model", "out.jsonl", "daily.jsonl"))
    yardstick("split", shop, folder)
    for path in () if with_starts else (history, stream):
        pl.read_csv(path, infer_schema=False).drop("start_timestamp").write_csv(path)
    run(FLOORCAST, "train", history, "--out", store)
    run(FLOORCAST, "replay", stream, "--model", store, "--output", predictions, "--daily", daily)
    scores = yardstick("score", shop, predictions), yardstick("score-daily", shop, daily)
    return json.loads(scores[0]) | json.loads(scores[1])


def report_shops(shops):
    baselines = json.loads((YARDSTICK / "baselines.json").read_text())
    print("| shop | start times | at each event | coverage | at midnight | coverage |")
    print("|---" * 6 + "|")
    for shop, with_starts in product(shops, (True, False)):
        ours, cells = score_shop(shop, with_starts), []
        for error, held in (
            ("remaining_mae_days", "coverage_80"),
            ("daily_mae_days", "daily_coverage_80"),
        ):
            theirs = min(each[error] for each in baselines[shop].values() if error in each)
            cells += [f"{ours[error]:.4g} / {theirs:.4g}", f"{ours[held]:.0%}"]
        print(f"| {shop} | {with_starts} |", " | ".join(cells), "|", flush=True)


def report_logs(logs):
    print("| log |", " | ".join(FIGURES), "| coverage | training |")
    print("|---" * (len(FIGURES) + 3) + "|")
    for log in logs:
        splits = [f"{log}:{fold}" for fold in range(5)] if log == "production" else [log]
        runs = [measure(split) for split in splits]
        means = {
            who: {figure: mean(run[who][figure] for run in runs) for figure in figures}
            for who, figures in runs[0].items()
        }
        ours, cells = means.pop("ours"), []
        for figure, better in FIGURES.items():
            theirs = better(each[figure] for each in means.values() if figure in each)
            lead = (ours[figure] / theirs - 1) * (1 if better is max else -1)
            cells.append(f"{ours[figure]:.4g} / {theirs:.4g} ({lead:+.1%})")
        cells += [f"{ours['coverage_80']:.0%}", f"{ours['seconds']:.0f} s"]
        print(f"| {log} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if not YARDSTICK.is_dir():
        sys.exit(f"the yardstick is not in {YARDSTICK}")
    names = sys.argv[1:] or LOGS + SHOPS
    if logs := [name for name in names if name not in SHOPS]:
        report_logs(logs)
    if shops := [name for name in names if name in SHOPS]:
        report_shops(shops)
