"""CSV and Parquet files, written a few rows at a time."""

import csv
import io
import pickle
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from facereel.stages.output.records import Record, to_json

PARQUET_GROUP_ROWS = 2048
#: A spreadsheet runs a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Table(ABC):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._columns: dict[str, None] = {}

    def expect(self, columns: Iterable[str]) -> None:
        """Columns to have even if the first rows, or all of them, have no value there."""
        self._columns |= dict.fromkeys(columns)

    @abstractmethod
    def write(self, rows: list[Record]) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Write whatever is outstanding. The file stays open."""


class CsvTable(Table):
    _header: list[str] | None = None

    def write(self, rows: list[Record]) -> None:
        if rows:
            self._write_rows(rows)

    def finish(self) -> None:
        if self._header is None:
            self._write_rows([])

    def _write_rows(self, rows: list[Record]) -> None:
        text = io.StringIO()
        writer = csv.writer(text)
        self.expect(name for row in rows for name in row)
        if self._header is None:
            self._header = list(self._columns)
            writer.writerow(map(_cell, self._header))
        if len(self._columns) > len(self._header):
            raise ValueError(
                f"the column {list(self._columns)[-1]!r} was not there from the first face on: "
                "set it on every frame, or write JSON Lines or Parquet"
            )
        writer.writerows([_cell(row.get(name)) for name in self._header] for row in rows)
        self._file.write(text.getvalue().encode())
        self._file.flush()


def _cell(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | dict):
        return to_json(value, end=0).decode()
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    return value


class ParquetTable(Table):
    """Spools its rows, because a file has one schema and later rows may widen a column's type."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._rows: list[Record] = []
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed by finish
        self._schemas: list[Any] = []

    def write(self, rows: list[Record]) -> None:
        self._rows += rows
        if len(self._rows) >= PARQUET_GROUP_ROWS:
            self._spool_group()

    def finish(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._spool:
            self._spool_group()
            schema = pa.unify_schemas(self._schemas, promote_options="permissive")
            self._spool.seek(0)
            with pq.ParquetWriter(self._file, schema) as writer:
                for _ in self._schemas:
                    parts = [schema.empty_table(), pickle.load(self._spool)]
                    writer.write_table(pa.concat_tables(parts, promote_options="permissive"))

    def _spool_group(self) -> None:
        import pyarrow as pa

        rows, self._rows = self._rows, []
        self.expect(name for row in rows for name in row)
        points = pa.list_(pa.list_(pa.float32()))
        types = dict.fromkeys(("keypoints", "landmarks", "mesh"), points)
        group = pa.table(
            {
                name: pa.array([_arrow_value(row.get(name)) for row in rows], types.get(name))
                for name in self._columns
            }
        )
        pickle.dump(group, self._spool)
        self._schemas.append(group.schema)


def _arrow_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim > 1 else value
