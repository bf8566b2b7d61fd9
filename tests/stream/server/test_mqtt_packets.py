"""The parts of MQTT that need no broker."""

import random

import pytest

from floorcast.stream.server.mqtt import packets
from floorcast.stream.server.mqtt.losses import VERSION_TOPIC, LossCounter, LossRecord
from floorcast.stream.server.mqtt.packets import MAX_ID, IncomingPayload


def test_messages_are_read_whole_wherever_the_stream_is_cut():
    rng = random.Random(0)
    sizes = [*range(110, 130), *range(16_365, 16_385), 0, 2**21]  # A length grows a byte at these.
    sent = [
        IncomingPayload(rng.choice([0, 1, MAX_ID]), False, "linia/ż", rng.randbytes(n))
        for n in sizes
    ]
    stream = b"".join(packets.publish(each.id, each.topic, each.payload) for each in sent)
    unread, read, at = bytearray(), [], 0
    while at < len(stream):
        size = 1 if len(unread) < 6 else rng.randint(1, 5000)
        unread += stream[at : (at := at + size)]
        read += map(packets.read_delivery, packets.take_packets(unread))
    assert read == sent and not unread


@pytest.mark.parametrize("answer", [b"\x20\x02\0\x01", b"HTTP/1.1 400 Bad Request\r\n" * 9])
def test_an_old_broker_or_a_web_server_is_named_as_such(answer):
    with pytest.raises(ConnectionError, match="does not speak MQTT 5"):
        packets.read_terms(packets.take_packets(bytearray(answer))[0])


@pytest.mark.parametrize("limit", [1000, 2**28, 2**32 - 1])
def test_any_legal_limit_on_a_packet_s_size_is_read(limit):
    accepted = packets.Packet(packets.PacketKind.CONNACK, 0, b"\0\0\x05\x27" + limit.to_bytes(4))
    assert packets.read_terms(accepted).max_packet_bytes == min(limit, 2**28 - 1)


def test_terms_that_cannot_be_read_only_fail_the_connection():
    with pytest.raises(ConnectionError, match="cannot be read"):
        packets.read_terms(packets.Packet(packets.PacketKind.CONNACK, 0, b"\0\0\x05\x27\0"))


def dropped(ids, version):
    """What is reported after these ids, and two answers about the version on two connections."""
    counter = LossCounter(LossRecord())
    counter.count([IncomingPayload(each, False, "events", b"") for each in ids])
    for step in (0, 1):
        counter.count(
            [IncomingPayload((ids[-1] + step) % MAX_ID + 1, False, VERSION_TOPIC, version)]
        )
        counter.take_suspicion()
    return counter.dropped


@pytest.mark.parametrize("seed", range(5))
def test_gaps_are_counted_as_the_ids_go_round_and_only_on_mosquitto(seed):
    rng = random.Random(seed)
    ids = [(MAX_ID - 500 + n) % MAX_ID + 1 for n in range(1000)]
    kept = [ids[0], *(each for each in ids[1:-1] if rng.random() < seed / 4), ids[-1]]
    assert dropped(kept, b"mosquitto version 2.0.11") == len(ids) - len(kept)
    assert dropped(kept, b"another broker") == 0
