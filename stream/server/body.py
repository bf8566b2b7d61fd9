"""Splits a request's body, or an MQTT payload, into messages for the decoder to judge."""

import codecs
import json
import re

import msgspec

from floorcast.eventlog import MessageError

MAX_BODY_BYTES = 64 * 2**20
MAX_BODY_MESSAGES = 500_000

# Takes values with any white space between them, or none: `curl -d @file` drops newlines.
_split_values = msgspec.json.Decoder(msgspec.Raw).decode_lines
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_INDENTED_OBJECT = re.compile(rb'\{\s*\n\s*"')
# Within an array, only "[" or a comma can come before a line that opens an element.
_BAD_FIRST_LINE = re.compile(rb"[^\n]*[^\s,\[:][^\S\n]*+\n\s*\{")


def split_body(body: bytes) -> list[bytes]:
    """Reads an object, an array or JSON Lines. Raises MessageError if it can find no message."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body:
        raise MessageError(None, "the body is empty; send a JSON object, an array or JSON Lines")
    if body.startswith(b"[") and not _BAD_FIRST_LINE.match(body[:4096]):
        return _elements(body)
    try:
        return [bytes(value) for value in _split_values(body)]
    except (msgspec.DecodeError, RecursionError):
        if _INDENTED_OBJECT.match(body):
            return [body]
        return [line for line in body.split(b"\n") if line.strip()]


def _elements(array: bytes) -> list[bytes]:
    try:
        try:
            return [bytes(element) for element in _split_array(array)]
        except msgspec.DecodeError:
            # Python writes NaN, which is not JSON. That should cost one message, not the array.
            return [json.dumps(element).encode() for element in json.loads(array)]
    except RecursionError:
        raise MessageError(None, "the array is nested too deeply") from None
    except ValueError as error:
        raise MessageError(None, f"the array is not valid JSON: {error}") from None
