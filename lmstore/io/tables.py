"""Tables as input: CSV, TSV, JSON Lines, Parquet, DataFrames and Arrow tables."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from lmstore.errors import InputError, UsageError
from lmstore.io.delimited import is_number, read_delimited
from lmstore.io.files import display_name, read_text_blocks
from lmstore.runtime.progress import report
from lmstore.settings import Reading

DEFAULT_COLUMN = "text"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}


@dataclass(frozen=True)
class Records:
    """Rows of a table. Those of JSON Lines keep their own bytes, since they need share no schema."""

    arrow: pa.Table | None = None
    json_lines: list[str] | None = None

    def take(self, rows: slice) -> "Records":
        if self.json_lines is not None:
            return Records(json_lines=self.json_lines[rows])
        return Records(self.table[rows])

    @property
    def column_names(self) -> list[str]:
        if self.json_lines is None:
            return list(self.table.column_names)
        return list({key: None for line in self.json_lines for key in _parse_object(line, "", 0)})

    @cached_property
    def table(self) -> pa.Table:
        if self.json_lines is None:
            return self.arrow
        try:
            rows = [_parse_object(line, "", 0) for line in self.json_lines]
            return pa.Table.from_struct_array(pa.array(rows)) if rows else pa.table({})
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"The JSON rows do not share their types ({error}). Write to a .jsonl file."
            ) from None


def table_format(path: Path) -> str | None:
    """The kind of table that a file's name stands for."""
    name = path.name.lower()
    for suffix in COMPRESSED:
        name = name.removesuffix(suffix)
    return _FORMATS.get(Path(name).suffix)


def read_table(path: Path, reading: Reading) -> Iterator[tuple[Any, Records]]:
    """Batches of the text column, each with its rows."""
    name, kind = display_name(path), table_format(path)
    if kind == "parquet":
        return pick_texts(read_parquet(path, reading), name, reading.column)
    kind, blocks = _kind_and_blocks(path, reading)
    if kind == "jsonl":
        return _read_json_texts(blocks, name, reading.column)
    wanted = reading.column or DEFAULT_COLUMN
    tables = read_delimited(blocks, name, wanted, _DELIMITERS[kind], reading.batch_bytes)
    return pick_texts(tables, name, reading.column)


def read_records(source: Any, encoding: str, likely_column: str) -> Iterator[Any]:
    """Each row of a table file, a DataFrame or an iterable. Rows' keys come in lower case."""
    if isinstance(source, str | os.PathLike):
        source = _file_records(Path(source), encoding, likely_column)
    for row in source.to_dict("records") if hasattr(source, "to_dict") else source:
        yield (
            {str(k).strip().lower(): v for k, v in row.items()} if isinstance(row, Mapping) else row
        )


def _file_records(path: Path, encoding: str, likely_column: str) -> Iterator[dict[str, Any]]:
    name, kind = display_name(path), table_format(path)
    if kind == "parquet":
        tables = read_parquet(path, Reading(keep_columns=True))
    else:
        kind, blocks = _kind_and_blocks(path, Reading(encoding=encoding))
        if kind == "jsonl":
            return (row for _, rows in read_json_lines(blocks, name) for row in rows)
        tables = read_delimited(blocks, name, likely_column, _DELIMITERS[kind], 2**21)
    return (row for table in tables for row in table.to_pylist())


def _kind_and_blocks(path: Path, reading: Reading) -> tuple[str, Iterator[str]]:
    blocks = read_text_blocks(path, reading.encoding, reading.batch_bytes)
    first = next(blocks, "")
    guess = "jsonl" if first.lstrip().startswith("{") else "csv"
    return table_format(path) or guess, chain([first], blocks)


def pick_texts(
    tables: Iterable[pa.Table], name: str, column: str | None
) -> Iterator[tuple[Any, Records]]:
    for table in tables:
        column = choose_column(_holds_text(table), column, name)
        yield table.column(table.column_names.index(column)), Records(table)


def _holds_text(table: pa.Table) -> dict[str, bool]:
    def holds_text(column: pa.ChunkedArray) -> bool:
        cells = column[:100].to_pylist()
        return any(isinstance(cell, str) and not is_number(cell) for cell in cells)

    return dict(zip(table.column_names, map(holds_text, table.columns), strict=True))


def choose_column(holds_text: Mapping[str, bool], column: str | None, name: str) -> str:
    wanted = column or DEFAULT_COLUMN
    if wanted in holds_text:
        return wanted
    matches = [known for known in holds_text if known.strip().casefold() == wanted.casefold()]
    if not matches and column is None:
        matches = [known for known, is_text in holds_text.items() if is_text]
    if len(matches) == 1:
        return matches[0]
    problem = (
        f"has no column {column!r}" if column else "has no one column that is plainly the text"
    )
    raise UsageError(
        f"{name} {problem}. Name one with --column: {', '.join(map(repr, holds_text))[:500]}."
    )


def read_parquet(path: Path, reading: Reading) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    try:
        with (
            path.open("rb") as raw,
            pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file,
        ):
            first = next(file.iter_batches(100), None)
            if first is None:
                yield file.schema_arrow.empty_table()
                return
            columns = None
            if not reading.keep_columns:
                sample = _holds_text(pa.Table.from_batches([first]))
                columns = [choose_column(sample, reading.column, str(path))]
            rows = max(reading.batch_bytes * len(first) // first.nbytes, 1)
            done = 0
            for batch in file.iter_batches(rows, columns=columns):
                yield pa.Table.from_batches([batch])
                done += len(batch)
                report(f"Reading {path.name}", done, file.metadata.num_rows)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet; it may be cut short. {error}") from None


def read_json_lines(blocks: Iterable[str], name: str) -> Iterator[tuple[list[str], list[Any]]]:
    """Per block, its lines that are not blank, and the object on each."""
    number = 0
    for block in blocks:
        lines, objects = [], []
        for line in block.removesuffix("\n").split("\n"):
            number += 1
            if line and not line.isspace():
                lines.append(line)
                objects.append(_parse_object(line, name, number))
        if lines:
            yield lines, objects


def _parse_object(line: str, name: str, number: int) -> Any:
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        import json  # Python writes NaN and Infinity, which strict JSON lacks

        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, dict):
        raise InputError(
            f"{name}, line {number:,}: {line[:60]!r} is not a JSON object. JSON Lines has one "
            "whole object on each line; `jq -c '.[]'` makes that from a JSON array."
        )
    return value


def _read_json_texts(
    blocks: Iterable[str], name: str, column: str | None
) -> Iterator[tuple[Any, Records]]:
    chosen = None
    for lines, objects in read_json_lines(blocks, name):
        if chosen is None:
            keys: dict[str, bool] = {}
            for key, value in (item for row in objects[:100] for item in row.items()):
                keys[key] = keys.get(key, False) or (
                    isinstance(value, str) and not is_number(value)
                )
            chosen = choose_column(keys, column, name)
        texts = [row.get(chosen) for row in objects]
        for line, text in zip(lines, texts, strict=True):
            if not isinstance(text, str | None) and text == text:  # noqa: PLR0124 (NaN is null)
                raise InputError(f"{name}: {chosen!r} is not a string in {line[:80]!r}.")
        yield texts, Records(json_lines=lines)
