"""CSV and Parquet files, written a few rows at a time."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from facereel.stages.output.records import Record, to_json

PARQUET_GROUP_ROWS = 2048
#: A spreadsheet runs a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Table(ABC):
    """The columns are those given, plus any others in the first rows written."""

    def __init__(self, file: BinaryIO, columns: Iterable[str]) -> None:
        self._file = file
        self._columns = dict.fromkeys(columns)
        self._settled = False

    def _settle_columns(self, rows: list[Record]) -> None:
        found = {name: None for row in rows for name in row if name not in self._columns}
        if found and self._settled:
            raise ValueError(
                f"the column {next(iter(found))!r} was not there from the first face on: "
                "set it on every frame, or write JSON Lines"
            )
        self._columns |= found
        self._settled = True

    @abstractmethod
    def write(self, rows: list[Record]) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Write whatever is outstanding. The file stays open."""


class CsvTable(Table):
    def write(self, rows: list[Record]) -> None:
        if rows:
            self._write_rows(rows)

    def finish(self) -> None:
        self._write_rows([])

    def _write_rows(self, rows: list[Record]) -> None:
        text = io.StringIO()
        writer = csv.writer(text)
        is_first = not self._settled
        self._settle_columns(rows)
        if is_first:
            writer.writerow(map(_cell, self._columns))
        writer.writerows([_cell(row.get(name)) for name in self._columns] for row in rows)
        self._file.write(text.getvalue().encode())
        self._file.flush()


def _cell(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | dict):
        return to_json(value, end=0).decode()
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    return value


class ParquetTable(Table):
    def __init__(self, file: BinaryIO, columns: Iterable[str]) -> None:
        super().__init__(file, columns)
        self._rows: list[Record] = []
        self._writer: Any = None

    def write(self, rows: list[Record]) -> None:
        self._rows += rows
        if len(self._rows) >= PARQUET_GROUP_ROWS:
            self._write_group()

    def finish(self) -> None:
        try:
            self._write_group()
        finally:
            if self._writer:
                self._writer.close()

    def _write_group(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        rows, self._rows = self._rows, []
        self._settle_columns(rows)
        # Stated, because the first rows may have no value from which to infer a type.
        floats = pa.list_(pa.float32())
        types = dict.fromkeys(("keypoints", "landmarks", "mesh"), pa.list_(floats))
        types |= dict.fromkeys(("yaw", "pitch", "roll"), pa.float32())
        types |= dict.fromkeys(("right_eye_open", "left_eye_open", "mouth_open"), pa.float32())
        types |= {"embedding": floats, "model": pa.string()}
        table = pa.table(
            {
                name: pa.array([_arrow_value(row.get(name)) for row in rows], types.get(name))
                for name in self._columns
            }
        )
        self._writer = self._writer or pq.ParquetWriter(self._file, table.schema)
        self._writer.write_table(table.cast(self._writer.schema))


def _arrow_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim > 1 else value
