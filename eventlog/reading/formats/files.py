"""From a path to a table. A file's content tells its format, whatever its name."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import chardet

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.reading.formats.delimited import read_delimited
from floorcast.eventlog.reading.formats.frames import read_parquet
from floorcast.eventlog.reading.formats.json_lines import read_json
from floorcast.eventlog.reading.formats.workbook import check_sheet, read_workbook
from floorcast.eventlog.reading.formats.xes import read_xes
from floorcast.eventlog.reading.table import Table
from floorcast.eventlog.reading.values import shown

MAX_BYTES = 4 * 2**30
# Real logs pack 5 to 60 times. A small archive may pass the ratio, since it does no harm.
MAX_PACKING = 200
ALWAYS_UNPACKED_BYTES = 128 * 2**20

_PACKERS = {rb"\x1f\x8b": gzip, rb"\xfd7zXZ": lzma, rb"BZh\d1AY": bz2}
_XML = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<\0?[?!lh]")
_JSON = re.compile(r"\s*(?:\[\s*)?\{\s*[\"}]|\s*\[\s*\]\s*$")
_DAMAGED = (BadZipFile, OSError, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


def read_file(path: Path, log_format: LogFormat) -> Table:
    if path.is_dir():
        raise FloorcastError("this is a folder; name the log in it")
    if path.stat().st_size > MAX_BYTES:
        raise FloorcastError(f"the file is over the limit of {MAX_BYTES >> 30} GiB; export less")
    content = path.read_bytes()
    try:
        content = _unpacked(content)
    except _DAMAGED as error:
        raise FloorcastError(f"the archive is damaged, cut short or locked: {error}") from None
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return read_workbook(content, log_format.sheet)
    if content.startswith(b"PAR1"):
        return read_parquet(content)
    if _XML.match(content):
        return read_xes(content)
    text = _text(content, log_format.encoding)
    del content
    if not text or text.isspace():
        raise FloorcastError("the file is empty")
    if _JSON.match(text) or {".jsonl", ".ndjson", ".json"} & {*map(str.lower, path.suffixes)}:
        return read_json(text, log_format)
    return read_delimited(text, log_format.skip_bad_rows)


def _text(content: bytes, encoding: str | None) -> str:
    encoding = encoding or chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=max(len(content), 1),
        prefer_superset=True,
    ).get("encoding")
    if not encoding:
        raise FloorcastError("this is not CSV, Excel, Parquet, XES or JSON Lines")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise FloorcastError(f"{error}. Name the file's encoding with --encoding") from None


def _unpacked(content: bytes) -> bytes:
    """The one file in an archive. A workbook stays packed, once it is known to be harmless."""
    limit = min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING * len(content)))
    for start, library in _PACKERS.items():
        if re.match(start, content):
            with library.open(io.BytesIO(content)) as stream:
                content = _read(stream, limit)
    # Twice, for a workbook that was zipped.
    for _ in range(2):
        if not content.startswith(b"PK\3\4"):
            return content
        archive = ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise _too_large(limit)
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            for name in names:
                check_sheet(_read(archive.open(name), limit))
            return content
        if len(names) != 1:
            held = ", ".join(map(shown, names[:5]))
            raise FloorcastError(f"the archive holds {len(names)} files ({held}); unpack the log")
        content = _read(archive.open(names[0]), limit)
    raise FloorcastError("the archive holds another archive; unpack the log")


def _read(stream: IO[bytes], limit: int) -> bytes:
    whole = io.BytesIO()
    while block := stream.read(2**22):
        whole.write(block)
        if whole.tell() > limit:
            raise _too_large(limit)
    return whole.getvalue()


def _too_large(limit: int) -> FloorcastError:
    return FloorcastError(
        f"the archive unpacks past the limit of {limit >> 20:,} MiB for its size. "
        "If you trust it, unpack it yourself"
    )
