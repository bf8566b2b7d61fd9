"""Keeps the dates in a file. As CSV or a workbook, it is the board's export."""

import re
from pathlib import Path

import fastexcel
import polars as pl

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.files.replacing import replacing
from floorcast.stream.board.export import CsvOptions, as_csv, as_workbook
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.dates.frame import as_parquet

OWN_COLUMNS = 4
"""A file is taken for floorcast's own if so many of its first columns have the same titles."""


class DatesFile:
    def __init__(self, path: Path, zone: str, decimal_comma: bool) -> None:
        self._options = CsvOptions(decimal_comma=decimal_comma)
        self._path, self._suffix, self._zone = path, path.suffix.lower(), zone

    def __str__(self) -> str:
        return str(self._path)

    def write(self, ranking: Ranking) -> None:
        if self._suffix == ".parquet":
            content = as_parquet(ranking, self._zone)
        else:
            export = as_csv if self._suffix == ".csv" else as_workbook
            content = export(ranking, self._options, self._zone)
        old = self._path.read_bytes() if self._path.exists() else b""
        if old and self._first_titles(old) != self._first_titles(content):
            raise FloorcastError(
                "floorcast did not write that file, and leaves it as it is. Give dates_file a "
                "name that is free"
            )
        with replacing(self._path) as file:
            file.write(content)

    def _first_titles(self, content: bytes) -> list[str]:
        try:
            if self._suffix == ".parquet":
                titles = list(pl.read_parquet_schema(content))
            elif self._suffix == ".csv":
                titles = re.split("[,;]", content[:1000].decode("utf-8-sig", "replace"))
            else:
                sheet = fastexcel.read_excel(content).load_sheet(0, n_rows=0)
                titles = [column.name for column in sheet.available_columns()]
        except (pl.exceptions.PolarsError, fastexcel.FastExcelError):
            return []
        return titles[:OWN_COLUMNS]
