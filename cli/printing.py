"""Print results as a table, CSV or JSON Lines."""

import csv
import dataclasses
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from lmstore.cells import spreadsheet_cell, to_json
from lmstore.cli.options import FormatName
from lmstore.results import Rows

if TYPE_CHECKING:
    from lmstore.info import ModelInfo


def show(result: Any, format: FormatName) -> None:
    """Print Rows, an Arrow table, a DataFrame, or a dataclass as one row."""
    show_batches([result], format)


def show_batches(results: Iterable[Any], format: FormatName) -> None:
    batches = map(_as_rows, results)
    first = next(batches)
    rows = (batch.rows for batch in chain([first], batches))
    {"table": _print_table, "csv": _print_csv, "jsonl": _print_json}[format](first.columns, rows)


def print_record(fields: Iterable[tuple[str, Any]]) -> None:
    for name, value in fields:
        print(f"{name:<18} {cell_text(value)}".rstrip())


def print_model(model: "ModelInfo") -> None:
    print_record(
        (k, v) for k, v in vars(model).items() if k not in ("parameters", "notes", "mixture")
    )
    print_record([*model.parameters.items(), *(("note", note) for note in model.notes)])


def _as_rows(result: Any) -> Rows:
    if isinstance(result, Rows):
        return result
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        record = dataclasses.asdict(result)
        return Rows(list(record), [tuple(record.values())])
    if hasattr(result, "to_pylist"):
        columns = [column.to_pylist() for column in result.columns]
        return Rows(result.column_names, list(zip(*columns, strict=True)))
    cells = result.astype(object).where(result.notna(), None)
    return Rows(list(result.columns), list(cells.itertuples(index=False, name=None)))


def _print_json(columns: list[str], batches: Iterable[list[tuple[Any, ...]]]) -> None:
    # A query may give two columns the same name.
    keys = [
        f"{name}_{n}" if (n := columns[:i].count(name)) else name for i, name in enumerate(columns)
    ]
    for rows in batches:
        lines = [to_json(dict(zip(keys, row, strict=True))) for row in rows]
        sys.stdout.write(b"\n".join([*lines, b""]).decode())


def _print_csv(columns: list[str], batches: Iterable[list[tuple[Any, ...]]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(spreadsheet_cell, columns))
    for rows in batches:
        writer.writerows(
            [v if type(v) in (int, float) else spreadsheet_cell(v) for v in row] for row in rows
        )


def _print_table(columns: list[str], batches: Iterable[list[tuple[Any, ...]]]) -> None:
    """The first batch sets the widths, so that a stream need not be held."""
    layout: list[tuple[int, bool]] = []
    for rows in batches:
        values = list(zip(*rows, strict=True)) or [() for _ in columns]
        cells = [list(map(cell_text, column)) for column in values]
        if not layout:
            for name, column, texts in zip(columns, values, cells, strict=True):
                texts.insert(0, cell_text(name))
                is_number = any(type(value) in (int, float) for value in column)
                layout.append((max(map(_width, texts)), is_number))
        padded = [_padded(texts, *style) for texts, style in zip(cells, layout, strict=True)]
        sys.stdout.writelines("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))


def _padded(texts: Sequence[str], width: int, is_number: bool) -> list[str]:
    if is_number:
        return [text.rjust(width) for text in texts]
    return [text + " " * (width - _width(text)) for text in texts]


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if value is None:
        return ""
    if isinstance(value, list):
        return "[" + ", ".join(map(cell_text, value)) + "]"
    text = str(value)
    # Control characters in a corpus must not steer the terminal.
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    return repr(character)[1:-1] if unicodedata.category(character) == "Cc" else character


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
