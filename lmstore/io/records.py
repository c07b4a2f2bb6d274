"""Batches of records, in the forms that the readers give them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from lmstore.errors import InputError
from lmstore.io.tables import as_strings, require_unique, retyped, text_columns
from lmstore.runtime.arrays import Array, to_arrow

# polars hands over its strings as views, of which Arrow cannot pick rows.
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
# Python's own times have no nanoseconds.
_FOR_PYTHON = {pa.time64("ns"): pa.string()}


class Record(dict[str, Any]):
    """One record. Its keys are in lower case, and what is missing or NaN is None."""

    def __init__(self, fields: Mapping[Any, Any], source: str, line: int, where: str) -> None:
        super().__init__({str(key).strip().lower(): value for key, value in fields.items()})
        self.update({k: None for k, v in self.items() if isinstance(v, float) and v != v})  # noqa: PLR0124
        self.source, self.line = source, line
        self.where = where  # the source and the line, for messages


@dataclass(frozen=True)
class Records(ABC):
    """Consecutive records of one source."""

    source: str
    # The line on which each starts, from 1. Where there are no lines, its row.
    lines: Array
    # The source's writer has paused after these, perhaps to wait for the answer.
    is_awaited: bool = field(default=False, kw_only=True)

    def where(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]:,}"

    @property
    @abstractmethod
    def column_names(self) -> list[str]: ...

    @abstractmethod
    def text_columns(self) -> dict[str, bool]:
        """Whether each column holds text."""

    @abstractmethod
    def texts(self, column: str) -> pa.Array:
        """A column as `large_string`."""

    def lacking(self, column: str) -> list[int]:
        """The rows that have no such field at all."""
        return []

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def to_table(self) -> pa.Table:
        """The same values, or an error."""

    @abstractmethod
    def to_dicts(self) -> list[Any]: ...


@dataclass(frozen=True)
class ArrowRecords(Records):
    table: pa.Table

    def where(self, row: int) -> str:
        return f"{self.source}, row {self.lines[row]:,}"

    @property
    def column_names(self) -> list[str]:
        return list(self.table.column_names)

    def text_columns(self) -> dict[str, bool]:
        return text_columns(self.table)

    def texts(self, column: str) -> pa.Array:
        require_unique(self.column_names, self.source, among=[column])
        values = self.table[column]
        if pa.types.is_nested(values.type):
            raise InputError(
                f"{self.source}: the column {column!r} holds {values.type}, not strings. Name "
                "another with --column."
            )
        return as_strings(values)

    def take(self, rows: slice | Array) -> Self:
        if isinstance(rows, slice):
            return replace(self, lines=self.lines[rows], table=self.table[rows])
        return replace(self, lines=self.lines[rows], table=self.to_table().take(to_arrow(rows)))

    def to_table(self) -> pa.Table:
        return retyped(self.table, _WITHOUT_VIEWS)

    def to_dicts(self) -> list[Any]:
        require_unique(self.column_names, self.source)
        try:
            return retyped(self.table, _FOR_PYTHON).to_pylist()  # type: ignore[no-any-return]
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{self.source} has a value that only Arrow can hold ({error}). Write to a .parquet file."
            ) from None
