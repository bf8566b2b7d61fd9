"""The MQTT 5 packets that a client needs for QoS 0 and 1, as bytes.

paho's own client reads about 10,000 messages a second. That is slower than one publisher, and
mosquitto stops sending to a client whose socket is full. So only its tables are used here.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

MAX_ID = 65_535
MAX_PACKET_BYTES = 2**28 + 4
FIRST_FAILURE = 0x80
"""Reason codes from this one up are refusals."""
TOO_LARGE = 0x95
PING = b"\xc0\0"
GOODBYE = b"\xe0\0"


class PacketKind(IntEnum):
    CONNACK = 2
    PUBLISH = 3
    PUBACK = 4
    SUBACK = 9
    PINGRESP = 13
    DISCONNECT = 14


class Packet(NamedTuple):
    kind: int
    flags: int
    body: bytes


class Terms(NamedTuple):
    """What a broker says as it accepts a connection."""

    has_session: bool
    session_seconds: int | None
    """How long it keeps the session, if that is not as asked."""
    keepalive_seconds: int | None
    max_unacknowledged: int
    max_packet_bytes: int
    max_qos: int


class IncomingPayload(NamedTuple):
    id: int
    """0 at QoS 0, which is not acknowledged."""
    resent: bool
    topic: str
    payload: bytes


class _StatedLimits(Properties):
    """A broker may allow packets of up to 4 GiB, and paho refuses any limit from 256 MiB."""

    def __setattr__(self, name: str, value: Any) -> None:
        limited = min(value, 2**28 - 1) if name == "Maximum Packet Size" else value
        super().__setattr__(name, limited)  # type: ignore[no-untyped-call]


def connect(
    client_id: str, login: list[str], keepalive_seconds: int, session: dict[str, int]
) -> bytes:
    """`login` is empty, a user name, or that and a password. `session` is properties by name."""
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    for name, value in session.items():
        setattr(properties, name, value)
    flags = (0, 0x80, 0xC0)[len(login)] | (0 if session else 0x02)
    header = _text("MQTT") + bytes([5, flags]) + keepalive_seconds.to_bytes(2)
    packed: bytes = properties.pack()  # type: ignore[no-untyped-call]
    return _packet(0x10, header + packed + b"".join(map(_text, [client_id, *login])))


def subscribe(packet_id: int, topic: str, retained_again: bool = False) -> bytes:
    """At QoS 1. A retained message comes only with a new subscription, unless `retained_again`."""
    options = b"\x01" if retained_again else b"\x11"
    return _packet(0x82, packet_id.to_bytes(2) + b"\0" + _text(topic) + options)


def unsubscribe(packet_id: int, topic: str) -> bytes:
    return _packet(0xA2, packet_id.to_bytes(2) + b"\0" + _text(topic))


def publish(packet_id: int, topic: str, payload: bytes) -> bytes:
    """At QoS 1, or at QoS 0 if `packet_id` is 0."""
    first, number = (0x32, packet_id.to_bytes(2)) if packet_id else (0x30, b"")
    return _packet(first, _text(topic) + number + b"\0" + payload)


def acknowledge(packet_id: int) -> bytes:
    return b"\x40\x02" + packet_id.to_bytes(2)


def take_packets(buffer: bytearray) -> list[Packet]:
    """Removes the whole packets from the front of what has been read."""
    packets, start = [], 0
    while start < len(buffer):
        try:
            length, body = _read_length(buffer, start + 1)
        except IndexError:
            break
        if (end := body + length) > len(buffer):
            break
        packets.append(Packet(buffer[start] >> 4, buffer[start] & 15, bytes(buffer[body:end])))
        start = end
    del buffer[:start]
    return packets


def read_terms(packet: Packet) -> Terms:
    """Raises ConnectionError unless the packet accepts the connection."""
    if (
        packet.kind != PacketKind.CONNACK
        or len(packet.body) < 3
        or 0 < packet.body[1] < FIRST_FAILURE
    ):
        raise ConnectionError("the broker does not speak MQTT 5")
    if packet.body[1]:
        raise ConnectionError(f"the broker refused the connection: {reason_name(packet.body[1])}")
    stated = _StatedLimits(PacketTypes.CONNACK)  # type: ignore[no-untyped-call]
    try:
        stated.unpack(packet.body[2:])  # type: ignore[no-untyped-call]
    except Exception as error:  # paho raises errors of many kinds for bytes that it cannot read.
        raise ConnectionError(f"the broker's terms cannot be read ({error})") from None
    return Terms(
        has_session=bool(packet.body[0] & 1),
        session_seconds=getattr(stated, "SessionExpiryInterval", None),
        keepalive_seconds=getattr(stated, "ServerKeepAlive", None),
        max_unacknowledged=getattr(stated, "ReceiveMaximum", MAX_ID),
        max_packet_bytes=getattr(stated, "MaximumPacketSize", MAX_PACKET_BYTES),
        max_qos=getattr(stated, "MaximumQoS", 2),
    )


def read_delivery(packet: Packet) -> IncomingPayload:
    body = packet.body
    topic_end = 2 + int.from_bytes(body[:2])
    id_end = topic_end + (2 if packet.flags & 6 else 0)
    length, properties = _read_length(body, id_end)
    packet_id, topic = int.from_bytes(body[topic_end:id_end]), body[2:topic_end]
    resent = bool(packet.flags & 8)
    return IncomingPayload(
        packet_id, resent, topic.decode(errors="replace"), body[properties + length :]
    )


def read_answer(packet: Packet) -> tuple[int, int]:
    """The id and the reason code of a PUBACK, or of a SUBACK for one topic."""
    code = packet.body[-1:] if packet.kind == PacketKind.SUBACK else packet.body[2:3]
    return int.from_bytes(packet.body[:2]), int.from_bytes(code)


def reason_name(code: int) -> str:
    # A code means the same in every packet, and brokers send some in packets that have no such one.
    for kind in (PacketTypes.DISCONNECT, PacketTypes.CONNACK, PacketTypes.PUBACK):
        try:
            return str(ReasonCode(kind, identifier=code))
        except (KeyError, ValueError):
            continue
    return f"reason {code}"


def _packet(first: int, body: bytes) -> bytes:
    header, length = bytearray([first]), len(body)
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + body


def _text(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(2) + encoded


def _read_length(data: bytes | bytearray, at: int) -> tuple[int, int]:
    """A length has 7 bits in each of up to four bytes. Returns it, and the place after it."""
    length = 0
    for shift in (0, 7, 14, 21):
        length |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return length, at
    raise ConnectionError("the broker does not speak MQTT 5")
