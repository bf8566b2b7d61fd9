import re
from itertools import combinations, pairwise
from xml.etree import ElementTree

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from floorcast.models import (
    Growth,
    Routes,
    key_routes,
    routes_page,
    routes_svg,
    write_bpmn,
    write_pnml,
)
from floorcast.models.explanations.layout import lay_out
from floorcast.rules import load_rules
from floorcast.training.rule_checking import check_rules

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = '<b x="1">&{{7*7}}'


@pytest.fixture(scope="module")
def found(model):
    return key_routes(model)


@pytest.fixture
def hostile(found):
    text = msgspec.json.encode(found).replace(b'"Sawing"', msgspec.json.encode(MARKUP + "\x1b"))
    return replace(msgspec.json.decode(text, type=Routes), given={MARKUP: MARKUP}, notes=[MARKUP])


def test_the_graph_shows_every_step_and_move(found):
    svg = ElementTree.fromstring(routes_svg(found))
    texts = ["".join(text.itertext()) for text in svg.iter(f"{SVG}text")]
    assert {"Start", "End"}.union(*(route.activities for route in found.routes)) <= set(texts)
    assert len([t for t in texts if "%" in t]) == len(svg.findall(f"{SVG}path")) == len(found.moves)


def test_routes_that_were_cut_off_are_drawn_with_no_end(model):
    page = routes_page(key_routes(model, growth=Growth(max_depth=1)))
    assert "and on" in page
    assert ">End<" not in page


def test_rare_routes_can_be_told_apart(found):
    rare = [replace(found.routes[0], probability=chance) for chance in (0.0025, 0.00021, 0)]
    page = routes_page(replace(found, routes=[*found.routes, *rare]))
    assert re.findall(r'"0">\s*<b>(.*?)</b>', page)[-3:] == ["1 in 400", "1 in 4,800", "0%"]


def test_the_page_loads_nothing(found):
    assert not re.search(r"<script|<link|src=|href=|@import|url\((?!#)", routes_page(found))


def test_users_text_stays_text(hostile, tmp_path):
    shown = MARKUP + "\ufffd"
    assert shown in ElementTree.fromstring(routes_svg(hostile)).itertext()
    assert "<b x" not in routes_page(hostile)
    write_bpmn(hostile, bpmn := tmp_path / "routes.bpmn")
    write_pnml(hostile, pnml := tmp_path / "routes.pnml")
    assert shown in {element.get("name") for element in ElementTree.parse(bpmn).iter()}
    assert shown in {element.text for element in ElementTree.parse(pnml).iter()}


@pytest.mark.parametrize(("write", "name"), [(write_bpmn, "a.bpmn"), (write_pnml, "a.pnml")])
def test_an_export_read_as_a_rule_allows_just_the_graph(model, found, tmp_path, write, name):
    write(replace(found, repeated=["Turning"]), path := tmp_path / name)
    arcs = {(move.source, move.target) for move in found.moves} | {("Turning", "Turning")}
    # Each of these books one step twice, and only Turning may be.
    doubled = [[*trace[:4], *trace[3:]] for trace in model.cases()[:40]]
    cases = [*model.cases()[40:], *doubled]
    outside = {
        trace[0].case_id
        for trace in cases
        if not arcs.issuperset(pairwise([None, *(event.activity for event in trace), None]))
    }
    [record] = check_rules(cases, [False] * len(cases), load_rules(path, model.log_format)).records
    assert set(record.broken_by) == outside
    assert 0 < len(outside) < len(cases) / 2


def test_bpmn_shapes_have_places_of_their_own(found, tmp_path):
    write_bpmn(found, path := tmp_path / "routes.bpmn")
    bounds = [e for e in ElementTree.parse(path).iter() if e.tag.endswith("Bounds")]
    assert len({(e.get("x"), e.get("y")) for e in bounds}) == len(bounds) > 15


@settings(max_examples=30)
@given(st.lists(st.integers(0, 7), min_size=2, max_size=25))
def test_nothing_in_a_layout_overlaps(walk):
    arcs = list(dict.fromkeys((a, b) for a, b in pairwise([8, *walk]) if a != b))
    sizes, labels = [(100, 40)] * 9, [(100, 18)] * len(arcs)
    layout = lay_out(sizes, arcs, labels, arrow=7)
    boxes = zip([*layout.nodes, *layout.labels], sizes + labels, strict=True)
    for (one, size), (other, other_size) in combinations(boxes, 2):
        assert any(abs(one[n] - other[n]) >= (size[n] + other_size[n]) / 2 - 1 for n in (0, 1))
    for arc, points in zip(arcs, layout.arcs, strict=True):
        for node, (x, y) in zip(arc, (points[0], points[-1]), strict=True):
            assert abs(x - layout.nodes[node][0]) <= 60 and abs(y - layout.nodes[node][1]) <= 30


def test_the_last_arc_of_a_loop_is_the_one_that_points_back():
    for loop in ([(1, 2), (2, 1)], [(2, 1), (1, 2)]):
        layout = lay_out([(100, 40)] * 3, [(0, 1), (0, 2), *loop])
        assert [points[-1][1] < points[0][1] for points in layout.arcs] == [False] * 3 + [True]
