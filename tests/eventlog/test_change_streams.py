"""A database's changes and CloudEvents give the right booking, or a rejection that says why."""

import json
import tomllib
from base64 import b64encode
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from random import Random

import pytest
from change_streams import RECIPE, STEPS, captured, steps
from hypothesis import given, settings
from hypothesis import strategies as st
from manual import ROOT, blocks
from tables import read, utc

from floorcast.eventlog import (
    Decoder,
    Event,
    FloorcastError,
    LogFormat,
    MessageError,
    Order,
    Void,
    read_log,
)
from floorcast.eventlog.history import settled_traces

AT = utc("2025-12-19 09:30")
ROW = {"case_id": "7", "activity": "Saw", "timestamp": "2025-12-19T09:30:00Z"}
BOOKED = ROW | {"event_id": "b"}
SOURCE = {"ts_ms": 1766136660000}
SNAPSHOT, INSERT, UPDATE, _, DELETE, _ = captured("envelopes")
decode = Decoder(LogFormat()).decode


def recipe(**columns):
    return RECIPE.model_copy(update={"columns": RECIPE.columns | columns})


def change(op, after=None, before=None):
    return {"op": op, "before": before, "after": after, "source": SOURCE}


def typed(row, **kinds):
    fields = [{"field": name} | kind for name, kind in kinds.items()]
    return {"schema": {"type": "struct", "fields": fields}, "payload": row}


def decimal(scale):
    return {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": str(scale)}}


def cloud_event(data, **fields):
    return {"specversion": "1.0", "type": "step", "source": "/saw", "data": data} | fields


@pytest.mark.parametrize("form", ["envelopes", "flattened", "cloudevents"])
@pytest.mark.parametrize(
    "column", ["after.done_at", "done_ms", "payload.after.done_tz", "after.day + after.clock"]
)
def test_the_recipe_follows_the_table_in_every_form_and_by_every_kind_of_time(form, column):
    messages = list(map(Decoder(recipe(timestamp=column)).decode, captured(form)[:5]))
    assert list(map(type, messages)) == [Event] * 4 + [Void]
    [trace] = settled_traces(messages)
    assert steps(trace) == STEPS
    assert [event.attributes["weight"] for event in trace] == [1.5, -2.25]
    assert not [name for event in trace for name in event.attributes if name.startswith("__")]


@pytest.mark.parametrize("form", ["envelopes", "flattened", "cloudevents"])
def test_a_log_of_changes_ends_as_its_table_did(tmp_path, form):
    text = "\n".join(map(json.dumps, captured(form)))
    chosen = read(tmp_path, text, timezone=RECIPE.timezone, columns=RECIPE.columns)
    for log in (chosen, read(tmp_path, text, learned=chosen.format)):
        assert list(map(steps, log.traces())) == [STEPS]


def test_any_log_of_changes_has_the_steps_that_the_same_messages_give_live():
    def booked(traces):
        return sorted((e.case_id, e.event_id, e.activity, e.timestamp) for t in traces for e in t)

    for random in map(Random, range(100)):
        rows, sent = {}, []
        for _ in range(12):
            key = random.choice("78"), random.choice("ab")
            before = rows.pop(key, None)
            if before and random.random() < 0.4:
                sent.append(change("d", before=before))
                continue
            at = f"2025-12-19T{random.randint(8, 10):02}:00:00Z"
            rows[key] = {"case_id": key[0], "event_id": key[1], "activity": "Saw", "timestamp": at}
            sent.append(change("u" if before else "c", rows[key], before))
        assert booked(read_log(sent).traces()) == booked(settled_traces(map(decode, sent)))


@pytest.mark.parametrize("sent", captured("other-modes"), ids=["isostring", "connect"])
@pytest.mark.parametrize("column", ["done_at", "done_tz", "day + clock"])
def test_debeziums_other_modes_give_the_same_time_and_number(sent, column):
    learned = recipe(timestamp=column).model_copy(update={"attribute_types": {"qty": "number"}})
    assert steps([Decoder(learned).decode(sent)]) == STEPS[:1]


def test_a_date_column_is_due_at_the_end_of_its_day():
    assert Decoder(recipe(due="after.day")).decode(INSERT).due == utc("2025-12-19 22:59:59")


def test_a_snapshot_is_history_up_to_when_it_was_taken():
    snapshot, insert = map(Decoder(RECIPE).decode, [SNAPSHOT, INSERT])
    assert snapshot.backfill.timestamp() == SNAPSHOT["payload"]["source"]["ts_ms"] / 1000
    assert insert.backfill is None


def test_the_first_releases_recipe_books_an_insert_with_or_without_the_wrapper():
    decoder = Decoder(recipe(timestamp="source.ts_ms"))
    row = {"id": 2, "wo": 7, "op_name": "Saw"}
    for sent in (change("c", row), typed(change("c", row))):
        assert decoder.decode(sent) == Event("7", "Saw", utc("2025-12-19 09:31"), "2")


def test_a_rows_own_op_is_not_the_envelopes():
    row = {"case_id": "7", "op": "Saw", "timestamp": ROW["timestamp"]}
    assert Decoder(LogFormat(columns={"activity": "op"})).decode(change("c", row)).activity == "Saw"


@pytest.mark.parametrize(
    ("sent", "at"),
    [
        (change("d", before=BOOKED), "09:31"),
        (change("d", before={"case_id": "7", "event_id": "b"}), "09:31"),
        ({"op": "d", "before": BOOKED, "ts_ms": 1766130000000}, "09:30"),
        (BOOKED | {"__deleted": "true"}, "09:30"),
        (BOOKED | {"__deleted": True}, "09:30"),
        (BOOKED | {"__op": "d", "__source_ts_ms": 1766136660000}, "09:31"),
    ],
)
def test_a_delete_is_a_void_no_earlier_than_its_step(sent, at):
    assert decode(sent) == Void("7", utc(f"2025-12-19 {at}"), "b")


def test_an_update_needs_no_old_row_and_an_updated_order_no_id():
    assert Decoder(RECIPE).decode(captured("key-only")[0]).event_id == "2"
    order = {"type": "order", "case_id": "7", "timestamp": ROW["timestamp"], "route": ["Saw"]}
    assert decode(change("u", order)) == Order("7", AT, route=["Saw"])


def test_a_text_that_postgresql_did_not_repeat_is_missing():
    sent = change("u", BOOKED | {"note": "__debezium_unavailable_value"})
    assert decode(sent).attributes == {}


NUMBERS = LogFormat(attribute_types={"qty": "number"}, decimal_comma=True)
CHANGE_TIME = recipe(timestamp="source.ts_ms")
FLAT_TIME = LogFormat(columns={"timestamp": "__source_ts_ms"})
REJECTED = [
    (LogFormat(), change("u", ROW, ROW), "event_id", "update"),
    (LogFormat(), ROW | {"__op": "u"}, "event_id", "update"),
    (LogFormat(), cloud_event(change("u", ROW), id="e"), "event_id", "update"),
    (LogFormat(), change("u", BOOKED, BOOKED | {"case_id": 8}), "case_id", "from '8' to '7'"),
    (LogFormat(), change("u", BOOKED, BOOKED | {"event_id": "a"}), "event_id", "from 'a' to 'b'"),
    (LogFormat(), change("u", {"type": "availability"}), "event_id", "update"),
    (LogFormat(), change("d", before=ROW), "event_id", "delete"),
    (LogFormat(), change("d"), "event_id", "delete"),
    (LogFormat(), ROW | {"__deleted": "true"}, "event_id", "delete"),
    (LogFormat(), {"case_id": 7, "event_id": 1, "__op": "d"}, "timestamp", "delete"),
    (LogFormat(), change("d", before=BOOKED | {"type": "order"}), "type", "deleted order"),
    (RECIPE, captured("key-only")[1], "case_id", "REPLICA IDENTITY FULL"),
    (LogFormat(), change("t"), "op", "truncated"),
    (LogFormat(), change("x", ROW), "op", "insert (c)"),
    (LogFormat(), None, None, "tombstone"),
    (LogFormat(), {"schema": None, "payload": None}, None, "tombstone"),
    (CHANGE_TIME, SNAPSHOT, "source.ts_ms", "snapshot"),
    (CHANGE_TIME, UPDATE, "source.ts_ms", "update"),
    (recipe(timestamp="time"), captured("cloudevents")[0], "time", "snapshot"),
    (recipe(timestamp="__source_ts_ms"), captured("flattened")[0], "__source_ts_ms", "snapshot"),
    (FLAT_TIME, {"__deleted": "false", "__source_ts_ms": 1}, "__source_ts_ms", "no __op"),
    (LogFormat(), change("c", ROW | {"qty": "A+g="}), "qty", "decimal"),
    (LogFormat(), ROW | {"case_id": "BBI=", "__op": "c"}, "case_id", "decimal"),
    (NUMBERS, change("c", ROW | {"qty": "AYag"}), "qty", "decimal"),
    (NUMBERS, change("c", ROW | {"qty": "12.500"}), "qty", "thousands"),
    (LogFormat(), typed(ROW | {"qty": "A+g"}, qty=decimal(2)), "qty", "not a decimal"),
    (LogFormat(), typed(ROW | {"qty": "A+g="}, qty=decimal(10**9)), "qty", "not a decimal"),
    (LogFormat(), {"schema": {"fields": 1}, "payload": ROW}, "schema", "Kafka Connect"),
    (RECIPE, change("c", {"done_at": 1766140200000000}), "after.done_at", "Europe/Berlin"),
    (LogFormat(timezone="Asia/Tokyo"), change("c", {"end": 1766140200000}), "end", "Asia/Tokyo"),
]


@pytest.mark.parametrize(("log_format", "sent", "field", "words"), REJECTED)
def test_a_guess_is_rejected_by_name_live_and_in_a_log(tmp_path, log_format, sent, field, words):
    with pytest.raises(MessageError) as rejection:
        Decoder(log_format).decode(sent)
    assert rejection.value.field == field
    assert words in rejection.value.reason
    with pytest.raises(FloorcastError) as refusal:
        read(tmp_path, json.dumps(sent), "log.jsonl", learned=log_format)
    assert f"line 1: {rejection.value}" in str(refusal.value)


def test_what_only_resembles_a_decimal_or_a_local_time_is_taken():
    learned = LogFormat(timezone="Asia/Tokyo", attribute_types={"qty": "number", "code": "text"})
    texts = {"code": "A+g=", "part": "Head", "version": "AAAAAAAAB9E="}
    for qty, read_as in [("1250", {"qty": 1250}), ("null", {})]:
        sent = change("c", ROW | texts | {"qty": qty, "timestamp": 1766136600})
        assert Decoder(learned).decode(sent) == Event("7", "Saw", AT, attributes=texts | read_as)
    weighed = decode(ROW | {"mass": {"scale": 2, "value": "1250"}})
    assert weighed.attributes == {"mass.scale": 2, "mass.value": "1250"}


def test_a_count_is_utc_in_a_plant_that_keeps_utc_and_as_connects_own_timestamp():
    counted = ROW | {"timestamp": 1766136600000}
    assert decode(change("c", counted)).timestamp == AT
    sent = typed(counted, timestamp={"name": "org.apache.kafka.connect.data.Timestamp"})
    assert Decoder(LogFormat(timezone="Asia/Tokyo")).decode(sent).timestamp == AT


@given(digits=st.integers(-(10**15), 10**15), scale=st.integers(-3, 20))
def test_any_decimal_is_read_as_its_nearest_number(digits, scale):
    raw = digits.to_bytes(digits.bit_length() // 8 + 1, signed=True)
    sent = typed(ROW | {"qty": b64encode(raw).decode()}, qty=decimal(scale))
    assert float(decode(sent).attributes["qty"]) == float(Decimal(digits).scaleb(-scale))


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


JUNK = [None, True, 0, -1, 2**63, 10**400, 1e308, "", "d", "=", [], [1], {}]
JUNK += [{"scale": 1e308, "value": "AQ=="}, {"scale": -400, "value": "AQ=="}]


@settings(max_examples=500)
@given(
    sent=st.sampled_from([SNAPSHOT, UPDATE, DELETE, *captured("flattened"), DELETE["payload"]]),
    random=st.randoms(),
)
def test_a_damaged_change_is_decoded_or_rejected(sent, random):
    sent = deepcopy(sent)
    node, key = random.choice(list(places(random.choice([sent, sent.get("payload", sent)]))))
    node[key] = random.choice(JUNK)
    with suppress(MessageError):
        assert Decoder(RECIPE).decode(sent).case_id


def test_a_cloud_events_id_is_its_event_id_unless_it_has_a_better_one(tmp_path):
    sent = [cloud_event(ROW, id="A-1"), cloud_event(BOOKED, id="A-2")]
    sent += [cloud_event(ROW, id="17"), cloud_event(ROW, id="17", source="/mill")]
    ids = ["A-1", "b", "/saw#17", "/mill#17"]
    assert [decode(each).event_id for each in sent] == ids
    log = read(tmp_path, "\n".join(map(json.dumps, sent)))
    assert [event.event_id for event in log.events()] == ids
    mapped = Decoder(LogFormat(columns={"event_id": "data.no"}))
    assert mapped.decode(cloud_event(ROW | {"no": 5}, id="A-3")).event_id == "5"
    with pytest.raises(MessageError, match="event_id: is missing"):
        decode(cloud_event(ROW | {"type": "void"}, id="A-4"))


def test_the_recipe_for_cloud_events():
    [toml] = [text for _, text in blocks(ROOT / "docs/guides/connecting.md") if '"subject"' in text]
    sent = cloud_event({"step": "Saw"}, id="A-1", subject="7", time=ROW["timestamp"])
    assert Decoder(LogFormat(**tomllib.loads(toml))).decode(sent) == Event("7", "Saw", AT, "A-1")


IN_DATA = LogFormat(columns={name: f"data.{name}" for name in BOOKED})
DELETES = {
    "no schema's key": (LogFormat(), lambda row: {"payload": change("d", before=row)}),
    "another prefix": (LogFormat(), lambda row: row | {"_deleted": "true"}),
    "a soft delete": (LogFormat(), lambda row: change("u", row | {"is_deleted": 1})),
    "Airbyte": (LogFormat(), lambda row: row | {"_ab_cdc_deleted_at": ROW["timestamp"]}),
    "SQL Server": (LogFormat(), lambda row: row | {"__$operation": 1}),
    "GoldenGate": (LogFormat(), lambda row: row | {"op_type": "D", "op_ts": "2025-12-19 09:31:00"}),
    "Maxwell": (IN_DATA, lambda row: {"table": "booking", "type": "delete", "data": row}),
    "DMS": (IN_DATA, lambda row: {"data": row, "metadata": {"operation": "delete"}}),
    "SAP": (LogFormat(), lambda row: row | {"STOKZ": "X", "STZHL": "00000000"}),
}


@pytest.mark.parametrize("tool", DELETES)
def test_no_tool_s_delete_is_a_step(tool):
    log_format, deleted = DELETES[tool]
    void = Decoder(log_format).decode(deleted(BOOKED))
    assert (type(void), void.case_id, void.event_id) == (Void, "7", "b")
    with pytest.raises(MessageError, match="event_id"):
        Decoder(log_format).decode(deleted(ROW))
    booked = {"data": BOOKED} if log_format is IN_DATA else BOOKED
    assert not any(read_log([booked, deleted(BOOKED)], log_format).traces())


def test_a_plant_s_own_fields_mark_no_change():
    assert decode(BOOKED | {"op_type": "D", "table": 3}).attributes == {"op_type": "D", "table": 3}
    assert Decoder(IN_DATA).decode({"type": "update", "metadata": {}, "data": ROW}).case_id == "7"


def test_a_row_that_was_deleted_before_a_snapshot_is_no_step():
    sent = [change("r", BOOKED | {"is_deleted": True}), change("r", ROW | {"event_id": "c"})]
    assert [event.event_id for trace in read_log(sent).traces() for event in trace] == ["c"]


def test_a_delete_is_seen_far_down_a_log(tmp_path):
    sent = [ROW | {"event_id": number, "deleted": False} for number in range(60)]
    text = "\n".join(map(json.dumps, [*sent, sent[0] | {"deleted": True}]))
    assert list(map(len, read(tmp_path, text).traces())) == [59]


def test_sap_s_reversal_is_no_step_unless_the_model_learned_it_as_one():
    assert type(decode(BOOKED | {"STOKZ": "", "STZHL": "00000000", "IsReversal": False})) is Event
    for mark in ({"STZHL": "00000001"}, {"IsReversal": True}):
        with pytest.raises(MessageError, match="reversal"):
            decode(BOOKED | mark)
    learned = Decoder(LogFormat(attribute_types={"STOKZ": "text"}))
    assert learned.decode(BOOKED | {"STOKZ": "X"}).attributes == {"STOKZ": "X"}


def test_a_decimal_in_a_row_with_no_marks_is_not_lost():
    for digits in ("A+g=", "ZA==", "AYag"):
        with pytest.raises(MessageError, match=r"qty: .* decimal"):
            Decoder(NUMBERS).decode(ROW | {"qty": digits})
    for slip in ("high", "Many", "12kg", "NULL"):
        assert Decoder(NUMBERS).decode(ROW | {"qty": slip}).attributes == {}
    sent = [ROW | {"qty": "AYag", "part": "Head"}, ROW | {"qty": "A+g=", "part": "Head"}]
    with pytest.raises(FloorcastError, match=r"column 'qty'.* decimal"):
        read_log(sent)
    assert len(read_log(sent, LogFormat(attribute_types={"qty": "text"}))) == 2
