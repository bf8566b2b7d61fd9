"""What a planner waits for, with a usual history of a job shop and with ten times as much.

The shop is the tests' gear works, whose floor is proven. Times are on the wall clock, from launch.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
from chaos.server_process import FLOORCAST
from measuring import heading, row
from shop_logs import write_job_shop

USUAL_DAYS = 200
START = ("start", "log.csv", "--dir", "plant", "--no-browser")
FORECAST = ("forecast", "log.csv", "--model", "plant/model")
COMMANDS = {
    "`start`, until the board is up": START,
    "`start` again": START,
    "`backtest`": ("backtest", "log.csv"),
    "`forecast`": (*FORECAST, "--output", "orders.jsonl"),
    "`forecast --suggest`": (*FORECAST, "--suggest"),
}


def seconds_and_megabytes(folder, arguments):
    """Until the command ends, or says that its board is up."""
    started, peak = time.monotonic(), 0
    with (output := folder / "output").open("wb") as file:
        command = psutil.Popen(
            [FLOORCAST, *arguments], cwd=folder, stdout=file, stderr=subprocess.STDOUT
        )
        while command.poll() is None and "The board is at" not in output.read_text():
            peak = max(peak, command.memory_info().rss)
            time.sleep(0.05)
        seconds = time.monotonic() - started
        if command.poll() is None:
            command.terminate()
        assert command.wait() == 0, output.read_text()
    return seconds, peak / 2**20


def measure(days):
    with TemporaryDirectory() as folder:
        events = write_job_shop(Path(folder, "log.csv"), days)
        costs = [seconds_and_megabytes(Path(folder), each) for each in COMMANDS.values()]
    return f"{events:,} events", costs


def main():
    (usual, usual_costs), (large, large_costs) = map(measure, (USUAL_DAYS, 10 * USUAL_DAYS))
    heading("command", usual, large, "growth of the time")
    for name, *costs in zip(COMMANDS, usual_costs, large_costs, strict=True):
        cells = (f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in costs)
        row(name, *cells, f"{costs[1][0] / costs[0][0]:.1f} times")


if __name__ == "__main__":
    main()
