"""What `start` does before it serves: read the log, learn from it, and test that on its past.

Each stage leaves its result in the folder, and a later start does only what is missing.
"""

import textwrap
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from floorcast.cli.backtest import backtest_with_progress
from floorcast.cli.plant_folder import MODEL, REPORT, SETTINGS
from floorcast.cli.reading import Reading, command_line
from floorcast.cli.settings import Settings, load_settings
from floorcast.cli.start import settings_file
from floorcast.cli.start.setup_record import REPLACED, Setup, renewal_for, set_aside
from floorcast.cli.train import LIST_CENTRES, has_work_centres, train_with_progress
from floorcast.eventlog import FloorcastError, Log, read_log
from floorcast.eventlog.files.replacing import replacing
from floorcast.eventlog.location import Location
from floorcast.eventlog.messages.values import shown
from floorcast.models import ModelStore, load_model, save_model
from floorcast.stream.backtest.report import html_report
from floorcast.stream.server.store import PRIVATE_FILE
from floorcast.training.evaluation.splits import MIN_CASES, cut_in_time, history_of

FAR_WORSE = (
    "Do not rely on its dates yet: on orders that it was not shown, the model was far worse than "
    "the usual times. Check the end rule, or export a longer period."
)


def prepare(place: Location, folder: Path, reading: Reading) -> None:
    """Leaves settings, a model and, if the log allows it, a backtest in the folder."""
    print(f"1/4 Reading {place}", flush=True)
    settings, log = settings_in(folder, **reading), None
    model = load_model(folder / MODEL, "cpu") if (folder / MODEL / "current").exists() else None
    setup = Setup.load(folder)
    if setup and (renewal := renewal_for(setup, folder, model, place, settings)):
        history_of(read_log(place, settings), settings.calendar)  # It must be fit to learn from.
        say(f"{renewal.reason}, so this starts anew. What it replaces is in {folder / REPLACED}")
        set_aside(folder, renewal.keeps_model)
        setup, model = None, model if renewal.keeps_model else None

    if model:
        settings_file.write_settings(folder / SETTINGS, [], reading)
        print(f"2/4 Going on with version {model.version} of the model", flush=True)
    else:
        log = _read_and_choose(place, folder, reading)
        settings, setup = settings_in(folder, **reading), None
        print("2/4 Learning from it", flush=True)
        trained = train_with_progress(log, **settings.training_options())
        say(*trained.notes, *[FAR_WORSE] * trained.is_far_worse_than_naive)
        if has_work_centres(trained):
            say(LIST_CENTRES)
            print(f"      {command_line('inspect', place, folder / SETTINGS, reading)}")
        save_model(model := trained.model, folder / MODEL)
    if not (setup and setup.is_tested):
        log = log or read_log(place, settings, model.log_format)
        setup = setup or Setup.of(log, place, settings)
        setup.save(folder, place, settings)
        print("3/4 Testing on past orders, with a second model that has not seen them", flush=True)
        _backtest(log, place.name, folder, settings)
        setup.is_tested = True
    elif (folder / REPORT).exists():
        print(f"3/4 The test on past orders is in {folder / REPORT}")
    else:
        print("3/4 The first log allowed no test on past orders")
    setup.save(folder, place, settings)


def settings_in(folder: Path, **flags: Any) -> Settings:
    return load_settings(folder / SETTINGS if (folder / SETTINGS).exists() else None, **flags)


def say(*paragraphs: str) -> None:
    """Prints what a stage has found, below its heading. A path stays on one line."""
    for text in paragraphs:
        lines = textwrap.wrap(text, 76, break_long_words=False, break_on_hyphens=False)
        print("  - " + "\n    ".join(lines), flush=True)


def _read_and_choose(place: Location, folder: Path, reading: Reading) -> Log:
    """Reads the log. The first time, it also chooses the settings that nobody has made."""
    path, chosen = folder / SETTINGS, dict[str, settings_file.Choice]()
    settings, is_new = settings_in(folder, **reading), not settings_file.is_written(path)

    def take(choice: settings_file.Choice | None) -> bool:
        nonlocal settings
        if not choice or choice.name in settings.model_fields_set:
            return False
        chosen[choice.name] = choice
        settings = settings_in(folder, **reading, **{n: c.value for n, c in chosen.items()})
        return True

    if is_new:
        take(settings_file.choose_zone())
    log = read_log(place, settings)
    _describe(log)
    history_of(log, settings.calendar)  # A log that is too small must leave no settings behind.
    if is_new and take(settings_file.choose_separator(log)):
        log = read_log(place, settings)
    if is_new and take(settings_file.choose_end(log, settings)):
        log = read_log(place, settings)
    settings_file.write_settings(path, list(chosen.values()), reading)
    for choice in chosen.values():
        say(choice.reason)
        print(f"      {choice}")
    say(f"You can change and add settings in {path}")
    return log


def _describe(log: Log) -> None:
    if len(log):
        zone, times = ZoneInfo(log.format.timezone), log.frame["timestamp"]
        first, last = (f"{times[end].astimezone(zone):%d %b %Y}" for end in (0, -1))
        orders, columns = log.frame["case_id"].n_unique(), log.format.columns
        say(f"It has {len(log):,} bookings of {orders:,} orders, from {first} to {last}.")
        if columns:
            say(
                f"The order is in the column {shown(columns['case_id'])}, the step in "
                f"{shown(columns['activity'])}, and its time in {shown(columns['timestamp'])}."
            )
    say(*log.notes)


def _backtest(log: Log, title: str, folder: Path, settings: Settings) -> None:
    """A log that allows no test still gets its board."""
    try:
        # This spares the training for a test that could give no verdict.
        if (later := len(cut_in_time(history_of(log, settings.calendar)).scored)) < MIN_CASES:
            raise FloorcastError(
                f"that takes {MIN_CASES} later orders that have had time to finish, and the log "
                f"has {later}"
            )
        result = backtest_with_progress(log, settings)
    except FloorcastError as error:
        say(f"The dates could not be tested, so take them as rough: {error}.")
        return
    ModelStore(folder / MODEL).keep_backtest(result.json())
    with replacing(folder / REPORT, PRIVATE_FILE) as file:
        file.write(html_report(result, title).encode())
    say(*result.summary, f"The whole report is in {folder / REPORT}")
