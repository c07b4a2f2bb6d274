"""An Arrow table as JSON text, made a column at a time. It equals `to_json` of each row."""

from collections.abc import Callable, Iterator

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from lmstore.io.cells import to_json
from lmstore.runtime.arrays import Array, string_parts, strings_from, strings_of, to_numpy
from lmstore.runtime.threads import ordered_map

# Fresh memory is slow to come by, so the text is made in pieces that can reuse it.
_ROWS_AT_ONCE = 2**13
# Setting up the columns takes as long as so many rows do one by one.
_FEW_ROWS = 500


def json_rows(table: pa.Table, after: str) -> Iterator[bytes | memoryview]:
    """An object for each row, with that text after it."""
    if len(table) < _FEW_ROWS:
        return (to_json(row) + after.encode() for row in table.to_pylist())
    keys = [
        f"{',' if i else '{'}{to_json(name).decode()}:" for i, name in enumerate(table.column_names)
    ]
    *starts, end, nothing = strings_of([*keys, "}" + after, ""])
    columns = [_json_values(column.combine_chunks()) for column in table.columns]

    def joined(first: int) -> memoryview:
        values = (column(slice(first, first + _ROWS_AT_ONCE)) for column in columns)
        parts = [part for pair in zip(starts, values, strict=True) for part in pair]
        data, bounds = string_parts(pc.binary_join_element_wise(*parts, end, nothing))
        return data[: bounds[-1]].data

    return ordered_map(joined, range(0, len(table), _ROWS_AT_ONCE))


def _json_values(column: pa.Array) -> Callable[[slice], pa.Array]:
    if column.type in (pa.float64(), pa.int64()) and not column.null_count:
        return lambda rows: _json_numbers(to_numpy(column)[rows])
    # Each distinct value is turned into text once.
    encoded = column.dictionary_encode("encode")
    distinct = strings_of(to_json(value).decode() for value in encoded.dictionary.to_pylist())
    return lambda rows: distinct.take(encoded.indices[rows])


def _json_numbers(numbers: Array) -> pa.Array:
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    commas = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(","))
    digits = np.frombuffer(text.replace(b",", b""), np.uint8)
    return strings_from(digits, np.r_[0, commas - np.arange(len(commas)), len(digits)])
