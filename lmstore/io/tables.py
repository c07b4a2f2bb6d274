"""What all tables share: their names, the choice of the text column, and Arrow as their form."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from lmstore.errors import InputError, UsageError
from lmstore.runtime.progress import report
from lmstore.settings import Reading

DEFAULT_COLUMN = "text"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
SEPARATORS = {"csv": ",", "tsv": "\t"}
# So many rows tell whether a column holds text.
SAMPLE_ROWS = 100
_MOST_PARQUET_ROWS = 1024
_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_NUMBER = re.compile(r"[\s\d.,:/+%-]*(?:(?<=[\d.])[eE][+-]?\d+\s*)?")
_TOTAL = re.compile(r"\s*(totals?|grand total|sum)[\s:]*", re.IGNORECASE)


def table_format(path: Path) -> str | None:
    """The kind of table that a file's name stands for."""
    name = path.name.lower()
    for suffix in COMPRESSED:
        name = name.removesuffix(suffix)
    return _FORMATS.get(Path(name).suffix)


def is_text(cell: object) -> bool:
    """False for numbers, dates and blanks, also where they are written as strings."""
    return isinstance(cell, str) and not _NUMBER.fullmatch(cell)


def is_total(cell: object) -> bool:
    """Whether it is what spreadsheets write beside the sum of a column."""
    return isinstance(cell, str) and bool(_TOTAL.fullmatch(cell))


def text_columns(table: pa.Table) -> dict[str, bool]:
    """Whether each column holds text."""

    def holds_text(column: pa.ChunkedArray) -> bool:
        kind = getattr(column.type, "value_type", column.type)
        is_string = kind in (pa.string(), pa.large_string(), pa.string_view())
        return is_string and any(map(is_text, column[:SAMPLE_ROWS].to_pylist()))

    return dict(zip(table.column_names, map(holds_text, table.columns), strict=True))


def choose_column(holds_text: Mapping[str, bool], column: str | None, name: str) -> str:
    """A column's name, or the path with dots to a field within one."""
    wanted = column or DEFAULT_COLUMN
    if wanted in holds_text:
        return wanted
    matches = [known for known in holds_text if known.strip().casefold() == wanted.casefold()]
    if not matches and column is None:
        matches = [known for known, is_text in holds_text.items() if is_text]
    if len(matches) == 1:
        return matches[0]
    if not matches and wanted.partition(".")[0] in holds_text:
        return wanted
    problem = (
        f"has no column {column!r}" if column else "has no one column that is plainly the text"
    )
    raise UsageError(
        f"{name} {problem}. Name one with --column: {', '.join(map(repr, holds_text))[:500]}."
    )


def nested_field(values: Any, path: list[str], source: str) -> Any:
    """The field that the names lead to within an Arrow column of structs."""
    for name in path:
        fields = values.type.names if pa.types.is_struct(values.type) else []
        if name not in fields:
            raise UsageError(f"{source} has no field {name!r} in {values.type}. Check --column.")
        values = values.flatten()[fields.index(name)]
    return values


def require_unique(names: list[str], source: str, among: list[str] | None = None) -> None:
    """Refuse to look up or write by name a column that has a namesake."""
    if len(set(names)) < len(names):
        for name in among or names:
            if names.count(name) > 1:
                raise InputError(f"{source} has two columns named {name!r}. Rename one of them.")


def as_strings(values: Any) -> pa.Array:
    try:
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, pa.large_string(), from_pandas=True)
        strings = values.cast(pa.large_string())
    except UnicodeError as error:
        raise InputError(f"A text is not valid Unicode ({error}). Decode it again.") from None
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(
            f"Each text must be a string or None ({error}). Do not mix texts, lists of tokens and Paths."
        ) from None
    if isinstance(strings, pa.ChunkedArray):
        return strings.chunk(0) if strings.num_chunks == 1 else strings.combine_chunks()
    return strings


def retyped(table: pa.Table, types: Mapping[pa.DataType, pa.DataType]) -> pa.Table:
    """The table with some types cast to others, at any depth."""
    schema = pa.schema([_retyped(field, types) for field in table.schema], table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def _retyped(field: pa.Field, types: Mapping[pa.DataType, pa.DataType]) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([_retyped(inner, types) for inner in kind])
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_retyped(kind.value_field, types))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_retyped(kind.value_field, types), getattr(kind, "list_size", -1))
    elif pa.types.is_dictionary(kind):
        values = types.get(kind.value_type, kind.value_type)
        kind = pa.dictionary(kind.index_type, values, kind.ordered)
    return field.with_type(next((new for old, new in types.items() if old == kind), kind))


def _joined(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Tables of about `size` bytes."""
    for first in batches:
        taken, missing = [first], size - first.nbytes - len(first)
        while missing > 0 and (batch := next(batches, None)) is not None:
            taken.append(batch)
            missing -= batch.nbytes + len(batch)
        yield pa.Table.from_batches(taken).combine_chunks()


def read_parquet(path: Path, reading: Reading) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    try:
        with (
            path.open("rb") as raw,
            pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file,
        ):
            first = next(file.iter_batches(SAMPLE_ROWS), None)
            if first is None:
                yield pa.Table.from_batches([], file.schema_arrow)
                return
            columns = None
            if not reading.keep_columns:
                sample = text_columns(pa.Table.from_batches([first]))
                chosen = choose_column(sample, reading.column, str(path))
                columns = [chosen if chosen in sample else chosen.partition(".")[0]]
            # Rows may be far longer than the first ones, so they are read a few at a time.
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = max(group.total_byte_size // max(group.num_rows, 1) for group in groups)
            row_bytes = max(row_bytes, first.nbytes // len(first), 1)
            rows = min(reading.batch_bytes // row_bytes + 1, _MOST_PARQUET_ROWS)
            batches, done = file.iter_batches(rows, columns=columns), 0
            for table in _joined(batches, reading.batch_bytes):
                yield table
                done += len(table)
                report(f"Reading {path.name}", done, file.metadata.num_rows)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet; it may be cut short. {error}") from None
