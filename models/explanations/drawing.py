"""Key routes as a directly-follows graph in SVG, and as a page with no script and no network."""

from itertools import pairwise
from math import sqrt
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple
from unicodedata import east_asian_width

from floorcast.models.explanations.layout import Point, lay_out
from floorcast.models.explanations.routes import Move, Routes
from floorcast.models.explanations.wording import duration, odds, percent, visible
from floorcast.models.page import render

# Sizes are in pixels.
MARGIN, BOX_HEIGHT, BOX_PADDING, ARROW = 6, 38, 28, 7
LABEL_WIDTH, LABEL_HEIGHT, LETTER_WIDTH = 100, 18, 7.4
LINE_LETTERS = 22


class Box(NamedTuple):
    """A node of the graph. `x` and `y` are its centre."""

    x: float
    y: float
    width: float
    name: str | None  # None for the start and the end
    lines: list[str]


class Curve(NamedTuple):
    """A move, as it is drawn."""

    move: Move
    path: str
    label: Point
    is_timed: bool
    """Whether its label gives a time as well as a chance."""
    thickness: float
    goes_back: bool
    routes: list[int]
    """The numbers of the key routes that make this move."""


def numbered(routes: Routes) -> tuple[list[str], list[tuple[int, int]]]:
    """The activities, and each move as a pair of their numbers.

    The start has the number after the last activity's, and the end the one after that.
    """
    names = list(dict.fromkeys(name for route in routes.routes for name in route.activities))
    return names, [
        (
            names.index(move.source) if move.source else len(names),
            names.index(move.target) if move.target else len(names) + 1,
        )
        for move in routes.moves
    ]


def routes_svg(routes: Routes) -> str:
    """Draws the graph. It needs no style sheet, and its text takes the colour of the page."""
    names, arcs = numbered(routes)
    texts = [wrap(visible(name), LINE_LETTERS, max_lines=2, placeholder="…") for name in names]
    texts += [["Start"], ["End"]][: 1 + any(route.ends for route in routes.routes)]
    sizes = [(max(map(_width, lines), default=0) + BOX_PADDING, BOX_HEIGHT) for lines in texts]
    labels = [
        (LABEL_WIDTH if _is_timed(move) else LABEL_WIDTH / 2, LABEL_HEIGHT) for move in routes.moves
    ]
    layout = lay_out(sizes, arcs, labels, arrow=ARROW)
    boxes = [
        Box(*centre, width, name, lines)
        for centre, (width, _), name, lines in zip(
            layout.nodes, sizes, [*names, None, None], texts, strict=False
        )
    ]
    walks = [set(pairwise([None, *r.activities, *[None] * r.ends])) for r in routes.routes]
    busiest = max(move.traffic for move in routes.moves) or 1
    curves = [
        Curve(
            move=move,
            path=_path(points),
            label=label,
            is_timed=_is_timed(move),
            thickness=round(1 + 2.6 * sqrt(move.traffic / busiest), 1),
            goes_back=points[-1][1] < points[0][1],
            routes=[n for n, walk in enumerate(walks) if (move.source, move.target) in walk],
        )
        for move, points, label in zip(routes.moves, layout.arcs, layout.labels, strict=True)
    ]
    size = [round(side) + 2 * MARGIN for side in layout.size]
    return _render(
        "graph.svg", boxes=boxes, curves=curves, size=size, margin=MARGIN, height=BOX_HEIGHT
    )


def routes_page(routes: Routes) -> str:
    """A whole page with the graph, the list of routes and how well they fit the log."""
    return _render("routes.html", found=routes, graph=routes_svg(routes))


def _render(template: str, **values: object) -> str:
    return render(Path(__file__).with_name(template), [duration, odds, percent, visible], **values)


def _width(line: str) -> float:
    """Estimates a line's width, since the reader's font is not known."""
    ems = (1.8 if east_asian_width(c) in "WF" else 1.25 if c.isupper() else 1 for c in line)
    return round(LETTER_WIDTH * sum(ems))


def _is_timed(move: Move) -> bool:
    return move.target is not None and move.seconds > 0


def _path(points: list[Point]) -> str:
    start, *curves = (f"{x},{y}" for x, y in points)
    return f"M{start}C{' '.join(curves)}"
