"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

LogPath = Annotated[Path, Argument(metavar="LOG", help="An event log.", show_default=False)]
Config = Annotated[Path | None, Option(envvar="FLOORCAST_CONFIG", help="A TOML file of settings.")]
ModelStore = Annotated[
    str, Option("--model", envvar="FLOORCAST_MODEL", help="The folder or URL that `train` wrote.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, Option(help="Where weights and case state are held.")
]
Timezone = Annotated[str | None, Option(help="The zone of timestamps that have no offset.")]
Host = Annotated[str | None, Option(help="The address to listen on; loopback unless set.")]
Port = Annotated[int | None, Option(help="The HTTP port.")]
SAMPLER_HELP = (
    "How --sample chooses: balanced, trace-im, logrank, logrank+, variant-last or trace-last."
)
Rules = Annotated[
    Path | None, Option(metavar="FILE", help="The plant's rules: Declare, PNML or BPMN.")
]
KeepAttributes = Annotated[
    list[str] | None, Option(help="Use a column although it looks filled in afterwards.")
]
