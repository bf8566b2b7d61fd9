"""What several commands write to the terminal."""

import io
import logging
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from rich import get_console
from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook
from rich.segment import Segment

if TYPE_CHECKING:
    from floorcast.stream import Rejection

T = TypeVar("T")

MAX_REJECTIONS_SHOWN = 20
LOG_LINE = "%(asctime)s %(levelname)s %(message)s"
LINE_SECONDS = 15  # between lines of progress, where there is no terminal to draw a bar on
# Control characters other than tabs and line ends, and those that reverse the text's direction.
_CONTROLS = re.compile(r"\r(?!\n)|[\0-\b\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """The text with what a terminal would obey spelled out, as JSON spells it."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class EscapedStream:
    """Standard output or error, for `print`, the log and error messages."""

    def __init__(self, stream: TextIO) -> None:
        self.rich_proxied_file = stream
        """Rich looks for this name, and writes its own colours there."""

    def write(self, text: str) -> int:
        return self.rich_proxied_file.write(escaped(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


class EscapedRenderable:
    """What Rich prints, with its text escaped and its styles kept."""

    def __init__(self, content: ConsoleRenderable) -> None:
        self._content = content

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for segment in console.render(self._content, options):
            yield segment if segment.control else Segment(escaped(segment.text), segment.style)


class EscapingHook(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return list(map(EscapedRenderable, renderables))


def guard_output() -> None:
    """Makes all that a command prints safe for any name in a plant's data."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows redirects in a legacy code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout, sys.stderr = (s and EscapedStream(s) for s in (sys.stdout, sys.stderr))
    get_console().push_render_hook(EscapingHook())


def log_to_stderr(file: Path | None = None) -> None:
    """Logs floorcast's own messages, and only the warnings of other libraries.

    With a `file`, all of that goes there, and only warnings and errors go to standard error too.
    """
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if file:
        handlers[0].setLevel(logging.WARNING)
        handlers.append(logging.FileHandler(file, encoding="utf-8", delay=True))
        handlers[1].setFormatter(EscapingFormatter(LOG_LINE))
    logging.basicConfig(format=LOG_LINE, handlers=handlers)
    logging.getLogger("floorcast").setLevel(logging.INFO)


class EscapingFormatter(logging.Formatter):
    """A log file is read in a terminal too."""

    def format(self, record: logging.LogRecord) -> str:
        return escaped(super().format(record))


@dataclass
class Progress:
    """How far a long command has come. Changing it costs nothing, since a thread shows it."""

    stage: str
    total: int | None = None
    done: int = 0

    def update(self, stage: str, done: int, total: int | None) -> None:
        self.stage, self.done, self.total = stage, done, total

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        """The same items, each counted as done when it is taken."""
        for self.done, item in enumerate(items, 1):
            yield item

    def __str__(self) -> str:
        if (self.total or 0) > 1:
            return f"{self.stage}: {self.done:,} of {self.total:,}"
        return f"{self.stage}: {self.done:,}" if self.done and not self.total else self.stage


@contextmanager
def showing_progress(stage: str, total: int | None = None) -> Iterator[Progress]:
    """Shows it on standard error: as a bar on a terminal, and elsewhere as a line now and then."""
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    progress, started, ended = Progress(stage, total), time.monotonic(), threading.Event()

    def line() -> str:
        return f"{progress} ({timedelta(seconds=round(time.monotonic() - started))})"

    def bar() -> Table:
        row = Table.grid(padding=1)
        row.add_row(ProgressBar(progress.total, progress.done, width=20), Text(escaped(line())))
        return row

    def print_lines() -> None:
        while not ended.wait(LINE_SECONDS):
            note(line())

    if _stderr().file.isatty() and _stderr().is_interactive:
        # Rich would otherwise take over both streams, and obey the escapes that are printed there.
        own_streams: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        with Live(console=_stderr(), get_renderable=bar, transient=True, **own_streams):
            yield progress
        return
    (printer := threading.Thread(target=print_lines, daemon=True)).start()
    try:
        yield progress
    finally:
        ended.set()
        printer.join()


def note(text: object) -> None:
    """Prints a line on standard error, above the bar if there is one."""
    _stderr().out(escaped(str(text)), highlight=False)


@cache
def _stderr() -> Console:
    return Console(stderr=True)


def show_rejections(rejections: Sequence["Rejection"], taken: int = 0, rejected: int = 0) -> None:
    """Prints the first few rejections of a run.

    `taken` and `rejected` count the messages before this batch.
    """
    for rejection in rejections[: max(0, MAX_REJECTIONS_SHOWN - rejected)]:
        fault = ": ".join(filter(None, [rejection.field, rejection.reason]))
        note(f"rejected event {taken + rejection.index + 1}: {fault}")
