"""`backup` and `restore`. A backup is a zip file with the layout of `start`'s folder."""

import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory
from typing import Annotated
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from typer import Argument, Option

from floorcast.cli.options import Config
from floorcast.cli.plant_folder import DEFAULT_FOLDER, MODEL, REPORT, SETTINGS, SETUP, STATE, Folder
from floorcast.eventlog.errors import FloorcastError

MARK = b"floorcast backup, format 1"
"""The zip file's comment."""
RULES = "rules"
UNPACKING = ".restoring-"


def backup(
    file: Annotated[Path, Argument(dir_okay=False, help="The zip file to write.")],
    folder: Folder = DEFAULT_FOLDER,
    model: Annotated[
        str | None, Option(help="In place of --dir: the model store that `serve` has.")
    ] = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="With --model: its state folder.")
    ] = None,
    config: Config = None,
) -> None:
    """Copy the cases, the models and the settings into one file, also while floorcast runs."""
    from floorcast.cli.settings import load_settings
    from floorcast.eventlog.files.replacing import replacing
    from floorcast.stream.server.store import DATABASE, PRIVATE_FILE

    if bool(model) != bool(state):
        raise FloorcastError("give both --model and --state, or else the --dir of `start`")
    files = {}
    if not (model and state):
        model, state, config = str(folder / MODEL), folder / STATE, folder / SETTINGS
        files = {name: folder / name for name in (SETUP, REPORT) if (folder / name).exists()}
    if not (state / DATABASE).is_file():
        raise FloorcastError(
            f"there are no cases in {state}: give the --dir of `start`, or the --model and "
            "--state of `serve`"
        )
    if not file.parent.is_dir():
        raise FloorcastError(f"cannot write {file}: there is no folder {file.parent}")
    if file.exists() and not _is_backup(file):
        raise FloorcastError(f"{file} exists and is no backup of floorcast; choose another name")
    if config:
        files[SETTINGS] = config
    if rules := load_settings(config).rules:
        files[f"{RULES}/{rules.name}"] = rules

    with (
        replacing(file, PRIVATE_FILE) as draft,
        ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        archive.comment = MARK
        for name, path in files.items():
            archive.write(path, name)
        for copy in _database_copies(state, file.parent):
            archive.write(copy, f"{STATE}/{copy.name}")
        for name, content in _model_files(model).items():
            archive.writestr(f"{MODEL}/{name}", content)
    saved = "the cases, the models and the settings" if config else "the cases and the models"
    print(f"Wrote {saved} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def restore(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="What `backup` wrote.")],
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Unpack a backup into a new or empty folder."""
    from floorcast.stream.server.store import PRIVATE_FILE, PRIVATE_FOLDER

    if not _is_backup(file):
        raise FloorcastError(f"{file} is no whole backup that this floorcast can read")
    for left_over in folder.glob(f"{UNPACKING}*"):
        shutil.rmtree(left_over)
    if folder.exists() and any(folder.iterdir()):
        raise FloorcastError(
            f"{folder} is not empty, and nothing is restored over what is there. Choose another "
            "--dir, or stop floorcast and move that folder away"
        )
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=UNPACKING, dir=folder) as name:
        try:
            with ZipFile(file) as archive:
                archive.extractall(name)
        except (BadZipFile, zlib.error, EOFError) as error:
            raise FloorcastError(f"{file} is damaged ({error}); use an earlier backup") from None
        for path in Path(name).rglob("*"):
            path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)
        for path in list(Path(name).iterdir()):
            path.rename(folder / path.name)

    print(f"Restored {file} into {folder}.")
    for rules in (folder / RULES).glob("*"):
        print(f"The rules are in {rules}. Check that the setting `rules` names the file you want.")
    if (folder / SETUP).exists():
        print(f"Next: floorcast start LOG --dir {quote(str(folder))}")
    else:
        flags = {
            "--model": folder / MODEL,
            "--state": folder / STATE,
            "--config": folder / SETTINGS,
        }
        given = (f"{flag} {quote(str(path))}" for flag, path in flags.items() if path.exists())
        print("Next: floorcast serve", *given)


def _is_backup(file: Path) -> bool:
    try:
        with ZipFile(file) as archive:
            return archive.comment == MARK
    except BadZipFile:
        return False


def _database_copies(state: Path, scratch: Path) -> Iterator[Path]:
    """Each database of the state folder as of one moment. The server is never held up.

    What a source has read is copied before the cases, and what waits for them after them. So a
    message that is applied meanwhile is not taken for one that the copied cases have.
    """
    from floorcast.stream.server.mqtt.inbox import INBOX

    with TemporaryDirectory(prefix=".backup-", dir=scratch) as name:
        for path in sorted(state.glob("*.sqlite"), key=lambda path: (path.name == INBOX, path)):
            try:
                with (
                    closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db,
                    closing(sqlite3.connect(Path(name, path.name))) as copy,
                ):
                    db.backup(copy)
                    [verdict] = copy.execute("PRAGMA quick_check(1)").fetchone()
            except sqlite3.Error as error:
                verdict = str(error)
            if verdict != "ok":
                raise FloorcastError(f"cannot back up {path}: {verdict}. No backup was written")
            yield Path(name, path.name)


def _model_files(place: str) -> dict[str, bytes]:
    """The store's files by name. They are read again if the trainer changes them meanwhile."""
    import fsspec

    from floorcast.models import ModelStore

    store = ModelStore(place)
    files = fsspec.get_mapper(place, use_listings_cache=False)
    while True:
        before = store.current(), store.versions()
        found: dict[str, bytes] = files.getitems(list(files), on_error="omit")
        if before == (store.current(), store.versions()):
            return found
