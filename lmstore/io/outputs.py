"""Write data files whole or not at all."""

import csv
import io
import logging
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
from xopen import xopen

from lmstore.errors import InputError, LmstoreError, UsageError
from lmstore.io.cells import csv_cell, spreadsheet_cell, to_json
from lmstore.io.sources import TextBatch
from lmstore.io.tables import COMPRESSED, DEFAULT_COLUMN, table_format
from lmstore.runtime.arrays import strings_of

log = logging.getLogger("lmstore")

STDOUT = Path("-")


@contextmanager
def open_output(path: Path, protected: Iterable[Path]) -> Iterator[IO[bytes]]:
    """A file that is compressed as its name says, and appears only when it is complete."""
    if path == STDOUT:
        yield sys.stdout.buffer
        return
    if path.suffix == ".duckdb" or any(_is_same(path, other) for other in protected):
        raise UsageError(f"Writing to {path} would destroy a store or an input. Pick another name.")
    target = path.resolve()
    is_special = path.exists() and not path.is_file()  # such as a pipe
    unfinished = path if is_special else target.with_name(f".{uuid.uuid4().hex[:8]}.part")
    suffix = path.suffix.lower()
    try:
        with unfinished.open("wb") as raw:
            if path.is_file():
                shutil.copymode(path, unfinished)
            if suffix in COMPRESSED:
                with xopen(raw, "wb", threads=0, format=suffix[1:]) as packed:
                    yield packed
            else:
                yield raw
        if not is_special:
            os.replace(unfinished, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LmstoreError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if not is_special:
            unfinished.unlink(missing_ok=True)


def _is_same(path: Path, other: Path) -> bool:
    return path.exists() and other.exists() and path.samefile(other)


def write_parquet(file: IO[bytes], tables: Iterable[pa.Table]) -> None:
    import pyarrow.parquet as pq

    tables = iter(tables)
    first = next(tables)
    # Dictionaries and statistics of running text cost more than they save.
    with pq.ParquetWriter(
        file, first.schema, write_statistics=False, use_dictionary=False
    ) as writer:
        writer.write_table(first)
        for table in filter(len, tables):
            writer.write_table(
                table if table.schema == first.schema else _conformed(table, first.schema)
            )


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        if extra := set(table.column_names) - set(schema.names):
            raise pa.ArrowInvalid(f"the column {min(extra)!r} is new")
        joined = pa.concat_tables([schema.empty_table(), table], promote_options="permissive")
        if joined.schema != schema:
            raise pa.ArrowInvalid("a column's type differs")
    except pa.ArrowException as error:
        raise InputError(
            f"Later rows do not fit the columns of the first ones: {error}. Write to a .jsonl file."
        ) from None
    return joined


# A batch of input, the columns to add to it, and which of its rows to keep if not all.
Annotated = tuple[TextBatch, pa.Table, pa.Array | None]


def write_rows(
    path: Path, batches: Iterable[Annotated], protected: Iterable[Path], for_spreadsheets: bool
) -> None:
    """Write the input's rows with new columns. A path that names no kind of table gets the texts."""
    kind, batches = table_format(path), _without_clashes(batches)
    with open_output(path, protected) as file:
        if kind == "parquet":
            write_parquet(file, (_joined(*batch) for batch in batches))
        elif kind in ("csv", "tsv"):
            tables = (_joined(*batch) for batch in batches)
            _write_delimited(file, tables, "\t" if kind == "tsv" else ",", for_spreadsheets)
        else:
            lines_of = _json_lines if kind else _text_lines
            for batch in batches:
                file.write(b"\n".join([*lines_of(*batch), b""]))


def _without_clashes(batches: Iterable[Annotated]) -> Iterator[Annotated]:
    names = None
    for batch, added, keep in batches:
        if names is None:
            names = free_names(
                added.column_names, batch.records.column_names if batch.records else []
            )
        yield batch, added.rename_columns(names), keep


def free_names(wanted: list[str], taken: list[str]) -> list[str]:
    """The input's columns keep their names. A new column of the same name gets a prefix."""
    # DuckDB and Spark cannot tell Tokens from tokens.
    names, taken = [], [name.casefold() for name in taken]
    for name in wanted:
        names.append(name)
        while names[-1] in taken:
            names[-1] = f"lm_{names[-1]}"
        if name in taken:
            log.warning("The input has a column %r, so the new one is %r.", name, names[-1])
    return names


def _joined(batch: TextBatch, added: pa.Table, keep: pa.Array | None) -> pa.Table:
    own = batch.records.table if batch.records else pa.table({DEFAULT_COLUMN: batch.texts})
    fields = [*own.schema, *added.schema]
    table = pa.Table.from_arrays(own.columns + added.columns, schema=pa.schema(fields))
    return table if keep is None else table.filter(keep)


def _json_lines(batch: TextBatch, added: pa.Table, keep: pa.Array | None) -> list[bytes]:
    if not batch.records or batch.records.json_lines is None:
        return list(map(to_json, _joined(batch, added, keep).to_pylist()))
    # The input's own bytes stay as they are, up to the closing brace.
    given = strings_of(batch.records.json_lines)
    rows = pa.Table.from_arrays([given, *added.columns], ["", *added.column_names])
    lines = []
    for row in (rows if keep is None else rows.filter(keep)).to_pylist():
        line = row.pop("")
        opened = line.rstrip()[:-1].rstrip().encode()
        comma = b"" if opened.endswith(b"{") else b","
        lines.append(opened + comma + to_json(row)[1:] if row else line.encode())
    return lines


def _text_lines(batch: TextBatch, _added: pa.Table, keep: pa.Array | None) -> list[bytes]:
    texts = batch.texts if keep is None else batch.texts.filter(keep)
    return texts.fill_null(strings_of([""])[0]).cast(pa.large_binary()).to_pylist()  # type: ignore[no-any-return]


def _write_delimited(
    file: IO[bytes], tables: Iterable[pa.Table], delimiter: str, for_spreadsheets: bool
) -> None:
    cell = spreadsheet_cell if for_spreadsheets else csv_cell
    header = None
    for table in tables:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        if header is None:
            header = table.column_names
            writer.writerow(map(cell, header))
        if extra := set(table.column_names) - set(header):
            raise InputError(
                f"Later rows have a new column, {min(extra)!r}. Write to a .jsonl file."
            )
        writer.writerows([cell(row.get(name)) for name in header] for row in table.to_pylist())
        file.write(text.getvalue().encode())
