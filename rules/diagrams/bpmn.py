"""Compiles a BPMN process to the nodes of the token game, or refuses an element by its name."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations
from xml.etree.ElementTree import Element

from floorcast.eventlog import FloorcastError
from floorcast.rules.diagrams.bpmn_file import ACTIVITIES, BpmnFile, described, is_set, name_of
from floorcast.rules.diagrams.labels import StepLabels
from floorcast.rules.diagrams.token_game import EventHandler, FlowNode, TokenGame
from floorcast.rules.nets import Net, TooManyMarkings, reached

MAX_NODES = 10_000  # with each call and each counted repeat written out
MAX_DEPTH = 20  # of subprocesses and calls
MAX_OPTIONAL_FLOWS = 12
MAX_REPEATS = 1000

_EVENTS = ("startEvent", "endEvent", "intermediateCatchEvent", "intermediateThrowEvent")
_GATEWAYS = ("exclusiveGateway", "eventBasedGateway", "parallelGateway", "inclusiveGateway")
_FLOW_NODES = (*ACTIVITIES, *_EVENTS, *_GATEWAYS, "boundaryEvent", "complexGateway")
_LOOP = "standardLoopCharacteristics"  # The other marker is that of multiple instances.
_THROWN = ("error", "escalation", "cancel")
"""The events that a scope further out catches. Messages and signals may come from anywhere."""


@dataclass(frozen=True)
class Surroundings:
    """What lies around an element, outermost first."""

    scopes: tuple[Element, ...] = ()
    terminations: tuple[int, ...] = ()
    """For each of those scopes, the handler that ends it."""
    catchers: tuple[dict[int, Element], ...] = ()
    """For each level, the handlers that may catch what is thrown, with their events."""


def compile_process(file: BpmnFile, process: Element, labels: StepLabels) -> Net:
    compiler = _Compiler(file, labels)
    compiler.scope(root := compiler.add(), process, Surroundings())
    try:
        automaton = TokenGame(compiler.nodes, compiler.handlers).automaton(root)
    except TooManyMarkings:
        if not compiler.overlapping:
            raise
        named = ", ".join(dict.fromkeys(map(described, compiler.overlapping)))
        raise TooManyMarkings(f"let fewer runs overlap at {named}") from None
    if not automaton:
        joins = (e for s in file.pools[process] for e in s if e in compiler.parallel_joins)
        raise FloorcastError(
            "no run from the start comes to an end; look for a loop with no way out"
            + "".join(f", or for a branch that never reaches {described(e)}" for e in joins)
        )
    return automaton


class _Compiler:
    """Writes out each call and counted repeat, so that every throw has its own catchers."""

    def __init__(self, file: BpmnFile, labels: StepLabels) -> None:
        self._file, self._labels = file, labels
        self.nodes: list[FlowNode] = []
        self.handlers: dict[int, EventHandler] = {}
        self.overlapping: list[Element] = []
        """The elements that can have several runs at once."""
        self.parallel_joins: set[Element] = set()

    def add(self, node: FlowNode | None = None) -> int:
        if len(self.nodes) == MAX_NODES:
            raise FloorcastError(
                f"with its calls and counted loops written out, the diagram has over "
                f"{MAX_NODES:,} elements, the limit"
            )
        self.nodes.append(node or FlowNode())
        return len(self.nodes) - 1

    def scope(self, number: int, scope: Element, around: Surroundings) -> None:
        """Makes a node run the flow of a process or subprocess."""
        numbers = {element: self.add() for element in scope if element.tag in _FLOW_NODES}
        for element in numbers:
            self._refuse_unsupported(element)
        termination = self.add()
        self.handlers[termination] = EventHandler(inside=True, is_thrown=True)
        triggers = {numbers[e]: self._trigger(e) for e in numbers if is_set(e, "triggeredByEvent")}
        for handler, event in triggers.items():
            self._handle(handler, event)
        boundaries = self._boundaries(numbers)
        scopes, terminations = (*around.scopes, scope), (*around.terminations, termination)
        within = Surroundings(scopes, terminations, (*around.catchers, triggers))
        for element, own in numbers.items():
            if own in triggers and self.handlers[own].interrupts:
                # Once a scope is interrupted, its event subprocesses catch no more.
                self._activity(own, element, {}, replace(within, catchers=around.catchers))
            elif element.tag in ACTIVITIES:
                self._activity(own, element, boundaries[element], within)
            elif element.tag in ("endEvent", "intermediateThrowEvent"):
                self.nodes[own].throws = self._catchers(element, within)
            elif element.tag == "intermediateCatchEvent":
                self.nodes[own].kind = "pass" if self._file.is_kind(element, "link") else "wait"
        self._connect(scope, numbers)
        node = self.nodes[number]
        node.kind, node.handlers = "scope", [termination, *triggers]
        node.start = self.add(FlowNode(ways=self._starts(scope, numbers)))

    def _refuse_unsupported(self, element: Element) -> None:
        kinds = self._file.kinds(element)
        quantities = {element.get(f"{end}Quantity", "1") for end in ("start", "completion")}
        faults = {
            "is not supported": element.tag in ("complexGateway", "adHocSubProcess"),
            "uses compensation, which is not supported": (
                "compensate" in kinds or is_set(element, "isForCompensation")
            ),
            "waits for all its events, which is not supported": (
                element.get("eventGatewayType") == "Parallel"
            ),
            "takes or gives several tokens, which is not supported": not quantities <= {"0", "1"},
            "is several events in one, which is not supported": (
                len(kinds) > 1 and not {*_THROWN, "link", "terminate"}.isdisjoint(kinds)
            ),
        }
        for fault, applies in faults.items():
            if applies:
                raise FloorcastError(
                    f"{described(element)} {fault}; draw it with exclusive, parallel or inclusive "
                    "gateways"
                )

    def _activity(
        self, number: int, activity: Element, boundaries: dict[int, Element], around: Surroundings
    ) -> None:
        """Boundary events and loop markers put a scope of their own around an activity."""
        marker = next((e for e in activity if e.tag.endswith("LoopCharacteristics")), None)
        if marker is None and not boundaries:
            self._body(number, activity, around)
            return
        around = replace(around, catchers=(*around.catchers, boundaries))
        least, most = (1, 1) if marker is None else _repeats(marker)
        if most and most > MAX_REPEATS:
            raise FloorcastError(
                f"{described(activity)} counts over {MAX_REPEATS:,} repeats, the limit; leave the "
                "number out"
            )
        node = self.nodes[number]
        node.kind, node.handlers, node.start = "scope", list(boundaries), self.add()
        choice = node.start
        is_parallel = (
            marker is not None and marker.tag != _LOOP and not is_set(marker, "isSequential")
        )
        if is_parallel and self._file.content(activity) is not None:  # One step cannot overlap.
            self.overlapping.append(activity)
            self._body(body := self.add(), activity, around)
            counted = [(body,) * count for count in range(least, (most or 0) + 1)]
            self.nodes[choice].ways = counted or [(body,), (body, choice)]
            return
        for done in range(most or 1):
            self._body(body := self.add(), activity, around)
            self.nodes[choice].ways = [(body,), ()] if done >= least else [(body,)]
            self.nodes[body].ways = [(choice := self.add(),)]
        if not most:
            self.nodes[choice].ways = [(body,), ()]

    def _body(self, number: int, activity: Element, around: Surroundings) -> None:
        """Makes a node one run of an activity."""
        content = self._file.content(activity)
        if content is None:
            if not (label := self._file.label(activity)):
                raise FloorcastError(f"{described(activity)} has no name; name it after its step")
            self.nodes[number].kind, self.nodes[number].activity = "wait", self._labels.step(label)
        elif content in around.scopes:
            raise FloorcastError(
                f"{described(activity)} calls a process that it is part of; draw a loop instead"
            )
        elif len(around.scopes) > MAX_DEPTH:
            raise FloorcastError(
                f"{described(activity)} is nested over {MAX_DEPTH} deep, the limit"
            )
        else:
            self.scope(number, content, around)

    def _boundaries(self, numbers: dict[Element, int]) -> dict[Element, dict[int, Element]]:
        """For each activity of a scope, its boundary events by their nodes."""
        boundaries: dict[Element, dict[int, Element]] = defaultdict(dict)
        for event, number in numbers.items():
            if event.tag == "boundaryEvent":
                host = self._file.find(event.get("attachedToRef"))
                if host is None or host not in numbers or host.tag not in ACTIVITIES:
                    raise FloorcastError(f"{described(event)} is attached to no activity beside it")
                boundaries[host][number] = event
                self._handle(number, event)
        return boundaries

    def _trigger(self, subprocess: Element) -> Element:
        starts = subprocess.findall("startEvent")
        if len(starts) != 1:
            raise FloorcastError(
                f"{described(subprocess)} is set off by an event, and so needs one start event"
            )
        return starts[0]

    def _handle(self, number: int, event: Element) -> None:
        """Makes a node the handler of a boundary event, or of an event subprocess's start."""
        inside = event.tag == "startEvent"
        flag = "isInterrupting" if inside else "cancelActivity"
        interrupts = is_set(event, flag, True) or self._file.is_kind(event, "error", "cancel")
        definitions = self._file.definitions(event)
        times = [d.findtext("timeDuration") or d.findtext("timeDate") or "" for d in definitions]
        is_once = len(times) == 1 and bool(times[0].strip())
        self.handlers[number] = EventHandler(inside, interrupts, repeats=not is_once)
        if not interrupts:
            self.overlapping.append(event)

    def _catchers(self, event: Element, around: Surroundings) -> list[int]:
        """The handlers of which a throwing event sets off one."""
        if self._file.is_kind(event, "terminate"):
            return [around.terminations[-1]]
        if not self._file.is_kind(event, *_THROWN):
            return []
        for level in reversed(around.catchers):
            if meant := self._file.catchers(event, level.values()):
                chosen = [handler for handler, catcher in level.items() if catcher in meant]
                for handler in chosen:
                    self.handlers[handler].is_thrown = True
                return chosen
        # An error that nothing catches ends the case, and such an escalation changes nothing.
        return [] if self._file.is_kind(event, "escalation") else [around.terminations[0]]

    def _connect(self, scope: Element, numbers: dict[Element, int]) -> None:
        """Gives each node of a scope its ways out, and each join an inlet for each flow."""
        incoming: dict[Element, list[Element]] = defaultdict(list)
        outgoing: dict[Element, list[Element]] = defaultdict(list)
        by_id = {element.get("id"): element for element in numbers}
        for flow in scope.findall("sequenceFlow"):
            for end, flows in (("sourceRef", outgoing), ("targetRef", incoming)):
                if (element := by_id.get(flow.get(end, ""))) is None:
                    raise FloorcastError(
                        f"{described(flow)} has a loose end; join it to a task, gateway or event "
                        "of the same process"
                    )
                flows[element].append(flow)
        targets: dict[Element, int] = {}
        for element, flows_in in incoming.items():
            number = numbers[element]
            if len(flows_in) == 1 or element.tag not in ("parallelGateway", "inclusiveGateway"):
                targets |= dict.fromkeys(flows_in, number)
                continue
            targets |= {flow: self.add(FlowNode("inlet", [(number,)])) for flow in flows_in}
            join = self.nodes[number]
            join.kind, join.inlets = "inclusive join", {targets[flow] for flow in flows_in}
            if element.tag == "parallelGateway":
                join.kind = "parallel join"
                self.parallel_joins.add(element)
        for element, number in numbers.items():
            if element.tag == "intermediateThrowEvent" and self._file.is_kind(element, "link"):
                self.nodes[number].ways = [(numbers[self._file.link_target(element, scope)],)]
            elif element in outgoing:
                ways = _ways_out(element, outgoing[element])
                self.nodes[number].ways = [tuple(targets[flow] for flow in way) for way in ways]

    def _starts(self, scope: Element, numbers: dict[Element, int]) -> list[tuple[int, ...]]:
        """Each set of nodes with which a scope can start."""
        targets = {flow.get("targetRef") for flow in scope.findall("sequenceFlow")}
        firsts = {
            number: element
            for element, number in numbers.items()
            if element.get("id") not in targets
            and number not in self.handlers
            and not self._file.is_kind(element, "link")
        }
        if not firsts:
            raise FloorcastError(
                f"an arrow leads to everything in {described(scope)}; give it a start event"
            )
        starts = [n for n, e in firsts.items() if e.tag == "startEvent" or is_set(e, "instantiate")]
        if not starts:  # Then all that no flow leads to starts together.
            return [tuple(firsts)]
        # Lines that meet only at a parallel join, as in an assembly, start together too.
        onward = {n: reached(lambda at: self.nodes[at].onward(self.handlers), [n]) for n in firsts}
        ways = []
        for start in starts:
            joins = (n for n in onward[start] if self.nodes[n].kind == "parallel join")
            lacking = {inlet for n in joins for inlet in self.nodes[n].inlets} - onward[start]
            ways.append(tuple(n for n in firsts if n == start or lacking & onward[n]))
        for number, element in firsts.items():
            if element.tag in ACTIVITIES and not any(number in way for way in ways):
                raise FloorcastError(
                    f"no arrow leads to {described(element)}; connect it or delete it"
                )
        return ways


def _ways_out(element: Element, flows: list[Element]) -> list[tuple[Element, ...]]:
    """Each set of flows that may be taken together. Any condition may be true or false."""
    if element.tag in ("exclusiveGateway", "eventBasedGateway"):
        return [(flow,) for flow in flows]
    if element.tag == "parallelGateway":
        return [tuple(flows)]
    default = [flow for flow in flows if flow.get("id", "") == element.get("default")]
    others = [flow for flow in flows if flow not in default]
    optional = [flow for flow in others if flow.find("conditionExpression") is not None]
    if element.tag == "inclusiveGateway":
        # A drawing gives its conditions as labels, or not at all.
        has_conditions = any(flow.findtext("conditionExpression", "").strip() for flow in optional)
        optional = [f for f in others if f in optional or name_of(f) or not has_conditions]
    elif default and not optional:  # The others' conditions are what a default flow is for.
        optional = others
    if len(optional) > MAX_OPTIONAL_FLOWS:
        raise FloorcastError(
            f"{described(element)} has over {MAX_OPTIONAL_FLOWS} optional flows, the limit"
        )
    always = [flow for flow in others if flow not in optional]
    chosen = (c for size in range(len(optional) + 1) for c in combinations(optional, size))
    return [way for taken in chosen if (way := (*always, *(taken or default)))]


def _repeats(marker: Element) -> tuple[int, int | None]:
    """The least and the most runs that a loop marker allows. The most may be unknown."""
    is_loop = marker.tag == _LOOP
    stated = marker.get("loopMaximum", "") if is_loop else marker.findtext("loopCardinality", "")
    number = re.fullmatch(r"[=$#{\s]*(\d{1,18})[}\s]*", stated)  # also as ${3} and =3
    most = (int(number[1]) or None) if number else None
    if is_loop:
        return int(not is_set(marker, "testBefore")), most
    may_stop_early = marker.findtext("completionCondition", "").strip()
    return 1 if may_stop_early else most or 1, most
