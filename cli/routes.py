"""`floorcast routes`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from floorcast.cli.options import Config, Device, ModelOption, assignments, check_outputs

_TREE = "Growing the tree"


def routes(
    model: ModelOption,
    out: Annotated[Path, Option(help="Where to write the page.")],
    given: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Only for orders with this attribute; may be repeated."),
    ] = None,
    bpmn: Annotated[Path | None, Option(help="Also write the graph as BPMN.")] = None,
    pnml: Annotated[Path | None, Option(help="Also write it as a Petri net.")] = None,
    threshold: Annotated[
        float | None,
        Option(
            min=0,
            max=1,
            help="The least probability of a branch; 0.2 unless set.",
            rich_help_panel=_TREE,
        ),
    ] = None,
    max_depth: Annotated[
        int | None,
        Option(
            min=1,
            max=60,
            help="The most steps in a route; as in the log's longest unless set.",
            rich_help_panel=_TREE,
        ),
    ] = None,
    max_branches: Annotated[
        int | None,
        Option(
            min=1,
            max=10,
            help="The most branches after a step; 3 unless set.",
            rich_help_panel=_TREE,
        ),
    ] = None,
    max_routes: Annotated[
        int | None,
        Option(min=1, max=64, help="The most routes in all; 16 unless set.", rich_help_panel=_TREE),
    ] = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Draw the routes by which the plant really works, as one page."""
    from floorcast import models
    from floorcast.cli.settings import load_settings

    check_outputs([out, bpmn, pnml], [config])
    limits = {
        "threshold": threshold,
        "max_depth": max_depth,
        "max_branches": max_branches,
        "max_routes": max_routes,
    }
    growth = models.Growth(**{name: value for name, value in limits.items() if value is not None})
    trained = models.load_model(model, load_settings(config, device=device).device)
    found = models.key_routes(trained, assignments(given, "--given"), growth)
    out.write_text(models.routes_page(found), "utf-8")
    if bpmn:
        models.write_bpmn(found, bpmn)
    if pnml:
        models.write_pnml(found, pnml)

    fit = found.conformance
    print(
        *found.notes,
        f"Key routes: {len(found.routes)}, with {fit.moves_shown:.0%} of the log's moves.",
        f"Footprint conformance: {fit.footprint:.3f} (empty graph: {fit.footprint_of_nothing:.3f})",
        f"Wrote {', '.join(map(str, filter(None, [out, bpmn, pnml])))}.",
        sep="\n",
    )
