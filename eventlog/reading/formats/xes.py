"""XES, with the column names that pm4py gives it."""

from xml.parsers import expat

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.reading.table import Columns, Table
from floorcast.eventlog.reading.values import shown

CASE = "case:concept:name"
_MAX_DEPTH = 100

Row = dict[str, str | None]


def read_xes(content: bytes) -> Table:
    parser = expat.ParserCreate()
    columns = Columns()
    events: list[tuple[int, Row]] = []
    trace: Row = {}
    event: Row | None = None
    in_trace = False
    depth = traces = 0
    lists: set[str] = set()

    # These two run for every element, so they are closures: locals are quicker than attributes.
    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, event, in_trace
        depth += 1
        if depth == 4 and event is not None:
            if "value" in attributes and "key" in attributes:
                event[attributes["key"]] = attributes["value"]
            else:
                lists.add(attributes.get("key", tag))
        elif depth == 3 and in_trace:
            event = None
            if tag.endswith("event"):
                event = {}
                events.append((parser.CurrentLineNumber, event))
            elif "value" in attributes and "key" in attributes:
                trace["case:" + attributes["key"]] = attributes["value"]
        elif depth == 2:
            in_trace, event = tag.endswith("trace"), None
            if tag.endswith("event"):
                raise FloorcastError(f"line {parser.CurrentLineNumber}: an event is in no trace")
        elif depth == 1 and not tag.endswith("log"):
            raise FloorcastError(f"this XML is not XES: it opens with {shown(tag)}, not 'log'")
        elif depth > _MAX_DEPTH:
            raise FloorcastError(f"the XML nests past the limit of {_MAX_DEPTH} levels")

    def closed(tag: str) -> None:
        nonlocal depth, traces
        depth -= 1
        if depth == 1 and in_trace:
            traces += 1
            trace.setdefault(CASE, f"trace {traces}")
            for line, row in events:
                columns.add(line, trace | row)
            events.clear()
            trace.clear()

    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    parser.EntityDeclHandler = _refuse_entity
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise FloorcastError(f"the XML is damaged or cut short: {error}") from None
    table = columns.table()
    if lists:
        names = ", ".join(map(shown, sorted(lists)[:10]))
        table.notes.append(f"Left out {names}: an attribute holds one value, not a list.")
    return table


def _refuse_entity(name: str, *_: object) -> None:
    raise FloorcastError(
        f"the XML declares an entity, {shown(name)}. XES needs none, and entities can read other "
        "files or fill all memory. Remove the DOCTYPE"
    )
