"""Arguments that several commands share, and checks on them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.location import Location, locate

LOG_HELP = "An event log: a file, a folder of exports, or a database's URL with --query."
# It is a Location, but typer takes no union of types.
LogPath = Annotated[Any, Argument(metavar="LOG", help=LOG_HELP, show_default=False, parser=locate)]
Config = Annotated[Path | None, Option(envvar="FLOORCAST_CONFIG", help="A TOML file of settings.")]
ModelOption = Annotated[
    str, Option("--model", envvar="FLOORCAST_MODEL", help="The folder or URL that `train` wrote.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, Option(help="Where weights and case state are held.")
]
Timezone = Annotated[str | None, Option(help="The zone of timestamps that have no offset.")]
Host = Annotated[str | None, Option(help="The address to listen on; loopback unless set.")]
Port = Annotated[int | None, Option(help="The HTTP port.")]
Broker = Annotated[str | None, Option(metavar="HOST:PORT", help="A Kafka broker.")]
TopicPrefix = Annotated[str | None, Option(help="Starts each topic's name; floorcast unless set.")]
PollSeconds = Annotated[float | None, Option(help="How often a source is read; 30 unless set.")]
WindowDays = Annotated[
    float | None, Option(help="How much of a database is read again for late rows; 14 unless set.")
]
SAMPLER_HELP = (
    "How --sample chooses: balanced, trace-im, logrank, logrank+, variant-last or trace-last."
)
Rules = Annotated[
    Path | None, Option(metavar="FILE", help="The plant's rules: Declare, PNML or BPMN.")
]
DecoderOption = Annotated[
    Literal["shortlist", "greedy", "beam"] | None, Option(help="How suffixes are chosen.")
]
KeepAttributes = Annotated[
    list[str] | None, Option(help="Use a column although it looks filled in afterwards.")
]


def assignments(
    texts: Iterable[str] | None, flag: str, may_be_empty: bool = False
) -> dict[str, str]:
    """The values of a flag that takes NAME=VALUE and may be repeated."""
    parts = [text.partition("=") for text in texts or ()]
    for name, sign, value in parts:
        if not (sign if may_be_empty else value.strip()):
            raise FloorcastError(f"{flag} takes NAME=VALUE, and {name!r} has no value")
    return {name.strip(): value.strip() for name, _, value in parts}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Location | None]) -> None:
    """Refuses to write a file that the command also reads or writes."""
    taken = {path.resolve() for path in inputs if isinstance(path, Path)}
    for path in filter(None, outputs):
        if path.resolve().parent in taken:
            raise FloorcastError(f"{path} would be read as an export; write it to another folder")
        if path.resolve() in taken:
            raise FloorcastError(
                f"writing {path} would overwrite an input or another output; name different files"
            )
        taken.add(path.resolve())


def check_reports(outputs: list[Path | None], inputs: Iterable[Location | None]) -> None:
    """Also refuses a missing folder, since the work before the writing may take hours."""
    check_outputs(outputs, inputs)
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise FloorcastError(f"cannot write {path}: there is no folder {path.parent}")
