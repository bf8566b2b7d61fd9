"""Tables whose values already have types: Parquet, and what Python programs pass in."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from floorcast.eventlog.errors import FloorcastError
from floorcast.eventlog.files.formats.json_lines import read_records
from floorcast.eventlog.files.formats.xes import CASE
from floorcast.eventlog.files.table import TableBuilder, TextTable, check_size, tidied, with_names
from floorcast.eventlog.log_format import LogFormat
from floorcast.eventlog.messages.records import as_json
from floorcast.eventlog.messages.values import as_text, shown

_UUID_BYTES = 16


def read_object(source: Any, log_format: LogFormat) -> TextTable:
    """Reads a frame, a pm4py log or a list of messages.

    pandas and pm4py objects are known by their attributes, so that neither library is imported.
    """
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _from_polars(source.lazy().collect())
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _from_pandas(source)
    if not isinstance(source, Iterable) or isinstance(source, bytes | Mapping | io.IOBase):
        raise FloorcastError(
            f"cannot read a log from {type(source).__name__}: pass a path, a pandas or polars "
            "frame, a pm4py log, or a list of events"
        )
    items = list(source)
    if items and hasattr(items[0], "attributes") and isinstance(items[0], Iterable):
        return _from_traces(items)
    return read_records(enumerate(items, start=1), log_format, "item")


def read_parquet(content: bytes, keeps_lists: bool) -> TextTable:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return _from_polars(scan.collect(), keeps_lists)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise FloorcastError(f"the Parquet file is damaged or cut short: {error}") from None


def _from_polars(frame: pl.DataFrame, keeps_lists: bool = False) -> TextTable:
    while structs := [column.name for column in frame if column.dtype == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    columns = {column.name.removeprefix("attributes."): column for column in frame}
    lists = [name for name, column in columns.items() if column.dtype.is_nested()]
    texts = {name: _text(c) for name, c in columns.items() if keeps_lists or name not in lists}
    table = _table(list(texts.values()), list(texts), frame.height)
    table.lists = texts.keys() & lists
    table.notes += [f"Left out {shown(n)}: it holds lists." for n in lists if n not in texts]
    return table


def _from_pandas(frame: Any) -> TextTable:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    texts = []
    for name, column in frame.items():
        values = column.astype(str if column.dtype.kind == "M" else object)
        values = values.astype(object).where(column.notna(), None).tolist()
        if all(isinstance(value, bytes | None) for value in values):
            texts.append(binary_text(pl.Series(str(name), values, pl.Binary)))
        else:
            texts.append(pl.Series(list(map(as_text, values)), dtype=pl.String))
    return _table(texts, list(map(str, frame.columns)), len(frame))


def _from_traces(traces: list[Any]) -> TextTable:
    builder, count = TableBuilder(), 0
    for number, trace in enumerate(traces, start=1):
        case = {CASE: f"trace {number}"} | {f"case:{k}": v for k, v in trace.attributes.items()}
        for event in trace:
            count += 1
            fields = (case | dict(event)).items()
            builder.add(count, {k: v for k, v in fields if not isinstance(v, dict | list)})
    return builder.table("event")


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.cast(pl.String).str.strip_suffix(".0").replace("NaN", None)
    if column.dtype == pl.Duration:
        return _text(column.dt.total_microseconds() / 1e6)
    if column.dtype == pl.Binary:
        return binary_text(column)
    if column.dtype.is_nested():
        lists = column.to_list()
        return pl.Series(
            [as_json(each).decode() if each else None for each in lists], dtype=pl.String
        )
    if column.dtype == pl.Object:
        return pl.Series(list(map(as_text, column)), dtype=pl.String)
    return column.cast(pl.String)


def binary_text(column: pl.Series) -> pl.Series:
    """Some programs store text as plain bytes. Other bytes, such as ids, become hex."""
    values = column.drop_nulls().unique()
    # Text may be padded with zeros, but has no other control characters than tabs and line breaks.
    if values.bin.encode("hex").str.contains("^(?:..)*(?:0[1-8ef]|1.|00(?:0[^0]|[^0]))").any():
        return column.bin.encode("hex")
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        if (values.bin.size() == _UUID_BYTES).all():
            return column.bin.encode("hex")
        raise FloorcastError(
            f"column {shown(column.name)} holds text that is not UTF-8; export it in that encoding"
        ) from None


def _table(texts: list[pl.Series], names: list[str], height: int) -> TextTable:
    cells = tidied(pl.DataFrame({str(number): text for number, text in enumerate(texts)}))
    return TextTable(with_names(cells, names), pl.int_range(1, height + 1, eager=True), "row")
