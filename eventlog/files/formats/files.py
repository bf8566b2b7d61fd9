"""From a path to a table. A file's content tells its format, whatever its name."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

import chardet

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.files.formats.delimited import read_delimited
from floorcast.eventlog.files.formats.frames import read_parquet
from floorcast.eventlog.files.formats.grid import TableKind
from floorcast.eventlog.files.formats.json_lines import read_json
from floorcast.eventlog.files.formats.workbook import check_sheet, read_workbook
from floorcast.eventlog.files.formats.xes import read_xes
from floorcast.eventlog.files.table import OCEL, TextTable
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.values import shown

MAX_BYTES = 4 * 2**30
# Real logs pack 5 to 60 times. A small archive may pass the ratio, since it does no harm.
MAX_PACKING = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20

_PACKERS = {rb"\x1f\x8b": gzip, rb"\xfd7zXZ": lzma, rb"BZh\d1AY": bz2}
# After any byte order mark: <?xml, <!DOCTYPE, <log or <html, perhaps in UTF-16.
_XML = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<\0?[?!lh]")
_JSON = re.compile(rb"\s*(?:\[\s*)?\{\s*[\"}]|\s*\[\s*\]\s*$")
# How the first 64 kB of an object-centric log look as JSON, as XML and as SQLite.
_OCEL = re.compile(
    rb'.{0,3}\s*\{\s*"(?:ocel:(?:global-\w+|events|objects)"\s*:\s*\{|(?:event|object)Types"\s*:\s*\[)'
    rb'|.{0,3}\s*\{\s*"(?:events|objects)"\s*:\s*\[.*"relationships"'
    rb"|.{0,3}\s*<.*<(?:object-types|event-types|events|objects)\s*/?>"
    rb"|SQLite format 3.*(?:event_map_type|ocel:eid)",
    re.DOTALL,
)
_DAMAGED = (BadZipFile, OSError, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


def read_file(path: Path, log_format: LogFormat, kind: TableKind) -> TextTable:
    """Unpacks the file, detects its format and encoding, and reads it as a table."""
    if path.stat().st_size > MAX_BYTES:
        raise FloorcastError(f"the file is over the limit of {MAX_BYTES >> 30} GiB; export less")
    content = path.read_bytes()
    try:
        content = _unpacked(content)
    except _DAMAGED as error:
        raise FloorcastError(f"the archive is damaged, cut short or locked: {error}") from None
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return read_workbook(content, log_format.sheet, kind)
    if content.startswith(b"PAR1"):
        return read_parquet(content, kind.keeps_lists)
    if _OCEL.match(content, endpos=2**16):
        raise FloorcastError(OCEL)
    if _XML.match(content):
        return read_xes(content)
    encoding = log_format.encoding or _encoding(content)
    content = content if _is_plain(content) else _in_utf8(content, encoding)
    if not content or content.isspace():
        raise FloorcastError("the file is empty")
    if _JSON.match(content) or {".jsonl", ".ndjson", ".json"} & {*map(str.lower, path.suffixes)}:
        table = read_json(content, log_format, kind.keeps_lists)
    else:
        table = read_delimited(content, log_format.skip_bad_rows, kind)
    if not (log_format.encoding or content.isascii() or encoding.lower().startswith("utf")):
        table.notes.append(f"Read the text as {encoding}; --encoding chooses.")
    return table


def _is_plain(content: bytes) -> bool:
    """Whether the content is ASCII with plain line ends, so that it needs no recoding."""
    return content.isascii() and not any(byte in content for byte in b"\r\0\x1b")


def _in_utf8(content: bytes, encoding: str) -> bytes:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
        return text.removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise FloorcastError(f"{error}. Name the file's encoding with --encoding") from None


def _encoding(content: bytes) -> str:
    encoding = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=2**16 if content.isascii() else len(content),  # an umlaut may come late
        prefer_superset=True,
    )["encoding"]
    if not encoding:
        raise FloorcastError("this is not CSV, Excel, Parquet, XES or JSON Lines")
    return encoding


def _unpacked(content: bytes) -> bytes:
    """The one file in an archive. A workbook stays packed, and only its size is checked."""
    for start, library in _PACKERS.items():
        if re.match(start, content):
            packed, whole = io.BytesIO(content), io.BytesIO()
            with library.open(packed) as stream:
                while whole.write(stream.read(2**22)):
                    _check_packing(packed.tell(), whole.tell())
            content = whole.getvalue()
    size = len(content)
    for _ in range(2):  # twice, for a workbook that was zipped
        if not content.startswith(b"PK\3\4"):
            return content
        archive = ZipFile(io.BytesIO(content))
        _check_packing(size, sum(member.file_size for member in archive.infolist()))
        members = [m for m in archive.infolist() if not re.search(r"/$|^__MACOSX/", m.filename)]
        names = [member.filename for member in members]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            for member in members:
                check_sheet(_member(archive, member))
            return content
        if len(members) != 1:
            held = ", ".join(map(shown, names[:5]))
            raise FloorcastError(f"the archive holds {len(names)} files ({held}); unpack the log")
        content = _member(archive, members[0])
    raise FloorcastError("the archive holds another archive; unpack the log")


def _member(archive: ZipFile, member: ZipInfo) -> bytes:
    """Unpacks no more than the member's stated size. A false size fails the checksum."""
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)


def _check_packing(packed: int, unpacked: int) -> None:
    if unpacked > min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING * packed)):
        raise FloorcastError(
            f"the archive unpacks past the limit of {MAX_PACKING} times its size, or "
            f"{MAX_BYTES >> 30} GiB. If you trust it, unpack it yourself"
        )
