"""Looks things up in a BPMN file: what an element refers to, and which pool is the plant's."""

from collections.abc import Callable, Iterable, Iterator
from xml.etree.ElementTree import Element

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.messages.values import shown
from floorcast.rules.diagrams.labels import StepLabels

ACTIVITIES = (
    *("task", "userTask", "manualTask", "serviceTask", "scriptTask"),
    *("sendTask", "receiveTask", "businessRuleTask"),
    *("callActivity", "subProcess", "transaction", "adHocSubProcess"),
)


def name_of(element: Element) -> str:
    return " ".join(element.get("name", "").split())


def described(element: Element) -> str:
    """An element as an error names it."""
    if name := name_of(element):
        return f"the {element.tag} {shown(name)}"
    return f"the {element.tag} with the id {shown(element.get('id', ''))}"


def is_set(element: Element, flag: str, default: bool = False) -> bool:
    return element.get(flag, str(default)).strip().lower() in ("true", "1")


def has_activities(scope: Element) -> bool:
    return any(child.tag in ACTIVITIES for child in scope)


def _scopes(process: Element, flow_of: Callable[[Element], Element | None]) -> list[Element]:
    """A process, with every subprocess and called process that it runs."""
    scopes = [process]
    for scope in scopes:
        inner = dict.fromkeys(flow_of(e) for e in scope if e.tag in ACTIVITIES)
        scopes += [s for s in inner if s is not None and s not in scopes]
    return scopes


class BpmnFile:
    """The `definitions` of a file, as they apply to a plant with these `labels`."""

    def __init__(self, root: Element, labels: StepLabels) -> None:
        self._root, self._labels = root, labels
        # Tags that still have a namespace belong to the drawing or to a tool's extensions.
        self._by_id = {
            e.attrib["id"]: e for e in root.iter() if "id" in e.attrib and e.tag[0] != "{"
        }
        processes = [process for process in root.findall("process") if has_activities(process)]
        parts = {process: _scopes(process, self._flow) for process in processes}
        # Processes that call each other all stay, so that their recursion is refused by name.
        called = {p for caller in parts for p in parts[caller] if caller not in parts.get(p, ())}
        self.pools = {p: _scopes(p, self.content) for p in processes if p not in called}
        """The processes with tasks that no other calls, each with the scopes that it runs."""

    def find(self, reference: str | None) -> Element | None:
        """The element that a reference names, with or without a namespace's prefix."""
        name = (reference or "").strip()
        return self._by_id.get(name, self._by_id.get(name.partition(":")[2] or name))

    def definitions(self, event: Element) -> list[Element]:
        """What triggers an event, or what it throws."""
        shared = (self.find(child.text) for child in event.findall("eventDefinitionRef"))
        return [e for e in (*event, *shared) if e is not None and e.tag.endswith("EventDefinition")]

    def kinds(self, event: Element) -> list[str]:
        """An event's kinds, such as "timer" and "error"."""
        return [d.tag.removesuffix("EventDefinition") for d in self.definitions(event)]

    def is_kind(self, event: Element, *kinds: str) -> bool:
        return any(kind in kinds for kind in self.kinds(event))

    def catchers(self, thrower: Element, events: Iterable[Element]) -> list[Element]:
        """Those of the events that a throw is meant for: by code, by label, or else by kind."""
        alike = [event for event in events if self.kinds(event) == self.kinds(thrower)]
        cause, code, label = self._cause(thrower), self._code(thrower), name_of(thrower).lower()
        uncoded = [event for event in alike if not code or not self._code(event)]
        return (
            [event for event in alike if code and self._code(event) == code]
            or [event for event in uncoded if cause is not None and self._cause(event) is cause]
            or [event for event in uncoded if label and name_of(event).lower() == label]
            or uncoded
        )

    def link_target(self, source: Element, scope: Element) -> Element:
        """The catching link event that is meant: by reference, by name, or else by label."""
        links = [e for e in scope.findall("intermediateCatchEvent") if self.is_kind(e, "link")]
        [definition] = self.definitions(source)
        target = self.find(definition.findtext("target"))
        others = {link: self.definitions(link)[0] for link in links}
        for found in (
            [link for link in links if others[link] is target],
            [link for link in links if name_of(others[link]) == name_of(definition) != ""],
            [link for link in links if name_of(link) == (name_of(source) or name_of(definition))],
        ):
            if len(found) == 1:
                return found[0]
        raise FloorcastError(f"{described(source)} needs one link event of its name to lead to")

    def content(self, activity: Element) -> Element | None:
        """The subprocess or called process whose flow an activity runs. None if it is one step.

        It is also one step where the plant books its name and nothing that is in it.
        """
        flow = self._flow(activity)
        if flow is None or is_set(flow, "triggeredByEvent") or not self._booked(activity):
            return flow
        inner = (e for scope in _scopes(flow, self._flow) for e in scope if e.tag in ACTIVITIES)
        return flow if any(map(self._booked, inner)) else None

    def label(self, activity: Element) -> str:
        """An activity's name, or else that of what it calls."""
        called = self._called(activity)
        named = activity if name_of(activity) or called is None else called
        return named.get("name", "").strip()

    def pool_name(self, process: Element) -> str:
        pools = [
            p for p in self._root.iter("participant") if self.find(p.get("processRef")) is process
        ]
        return shown(next(filter(None, map(name_of, [*pools, process])), process.get("id")))

    def plants_pool(self) -> Element:
        """The process with most of the plant's steps, or in a tie, with those booked most."""
        if not self.pools:
            raise FloorcastError("the diagram has no process with a task")

        def fit(process: Element) -> tuple[int, int]:
            steps = {self._booked(task) for task in self._tasks(process)} - {""}
            return len(steps), sum(self._labels.booked[step] for step in steps)

        fits = {process: fit(process) for process in self.pools}
        best = [process for process in fits if fits[process] == max(fits.values())]
        if len(best) > 1:
            raise FloorcastError(
                f"of the pools {', '.join(map(self.pool_name, best))}, none has more of the "
                "plant's steps than the others; name the tasks as the plant books them, or save "
                "the plant's pool alone"
            )
        return best[0]

    def _tasks(self, process: Element) -> Iterator[Element]:
        """A pool's activities that are one step each, however deep they lie."""
        for scope in self.pools[process]:
            yield from (e for e in scope if e.tag in ACTIVITIES and self.content(e) is None)

    def _booked(self, activity: Element) -> str:
        """The plant's step that an activity is named after, or "" if it books none such."""
        step, _ = self._labels.read(self.label(activity))
        return step if step in self._labels.booked else ""

    def _flow(self, activity: Element) -> Element | None:
        """The subprocess or called process in which the file draws an activity's own tasks."""
        scope = self._called(activity) if activity.tag == "callActivity" else activity
        if scope is not None and (has_activities(scope) or is_set(scope, "triggeredByEvent")):
            return scope
        return None

    def _cause(self, event: Element) -> Element | None:
        """The error or escalation that an event refers to."""
        [kind], [definition] = self.kinds(event), self.definitions(event)
        return self.find(definition.get(f"{kind}Ref"))

    def _code(self, event: Element) -> str:
        cause = self._cause(event)
        return "" if cause is None else cause.get(f"{cause.tag}Code") or name_of(cause)

    def _called(self, activity: Element) -> Element | None:
        # Camunda 8 names the process in an extension.
        extensions = activity.findall("extensionElements/{*}calledElement")
        name = extensions[0].get("processId") if extensions else activity.get("calledElement")
        called = self.find(name)
        is_callable = called is not None and called.tag.startswith(("process", "global"))
        return called if is_callable else None
