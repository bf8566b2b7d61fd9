import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorcast.eventlog import MessageError
from floorcast.stream.server.body import split_body

SPELLINGS = {
    "array": json.dumps,
    "indented array": lambda objects: json.dumps(objects, indent=2),
    "array, an element a line": lambda objects: "[\n" + ",\n".join(lines(objects)) + "\n]",
    "lines": lambda objects: "\n".join(lines(objects)),
    "Windows lines": lambda objects: "\ufeff" + "\r\n\r\n".join(lines(objects)) + "\r\n",
    "curl -d": lambda objects: "".join(lines(objects)),
    "jq": lambda objects: "\n".join(json.dumps(value, indent=2) for value in objects),
}
OBJECTS = st.dictionaries(st.text(), st.text() | st.lists(st.integers()), max_size=3)


def lines(objects):
    return [json.dumps(value, ensure_ascii=False) for value in objects]


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(objects=st.lists(OBJECTS, min_size=1, max_size=4))
def test_every_spelling_gives_the_same_messages(spelling, objects):
    assert list(map(json.loads, split_body(SPELLINGS[spelling](objects).encode()))) == objects


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    "bad", [b'{"a": 1', b"{", b"[1, 2]", b"[oops", b"\xff\x00", b"a,b", b'{"a":' * 5000]
)
def test_a_bad_line_costs_only_itself(bad, place):
    sent = [b'{"a": 1}', b'{"b": 2}']
    sent.insert(place, bad)
    assert split_body(b"\n".join(sent)) == sent


def test_a_nan_costs_only_its_own_element():
    assert split_body(b'[{"a": NaN}, {"b": 2}]') == [b'{"a": NaN}', b'{"b": 2}']


def test_a_broken_indented_object_is_one_message():
    assert len(split_body(b'{\n  "a": 1\n  "b": {}\n}')) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b" \n", "empty"),
        (b'[\n{"a": 1},\n{"b": 2}\n', "not valid JSON.*line 3"),
        (b'[{"a": 1},\n{"b": 2}\n', "not valid JSON.*line 2"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=["empty", "cut array", "cut compact array", "deep"],
)
def test_a_body_with_no_sure_messages_is_refused_whole(body, reason):
    with pytest.raises(MessageError, match=reason):
        split_body(body)


@settings(derandomize=True, deadline=None)
@given(st.binary() | st.text('[]{}",:\n\\u0N1 ').map(str.encode))
def test_any_bytes_are_split_or_refused(body):
    with suppress(MessageError):
        assert all(message.strip() for message in split_body(body))
