"""Write a model as ARPA, or the counts as text or Parquet."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmstore.arrays import Array, Ids, string_parts, strings_of, to_arrow, to_table
from lmstore.bound import BoundModel
from lmstore.lookup.protocol import walk_ngrams
from lmstore.storage.listed import read_listed
from lmstore.symbols import BOS_ID
from lmstore.trie import BLOCK_ROWS, Level, Values, row_blocks, word_columns
from lmstore.workspace import Workspace

# ARPA has no minus infinity. By convention <s> gets -99. A true zero gets a value of its own, so
# that reading the file back can restore it.
LOG10_OF_START, LOG10_OF_ZERO = -99, -999
_ROWS = BLOCK_ROWS // 4


def write_arpa(file: IO[bytes], model: BoundModel, workspace: Workspace) -> None:
    levels, values = read_listed(model.snapshot, model.entry, workspace)
    counts = "".join(f"ngram {n}={len(level)}\n" for n, level in enumerate(levels, 1))
    file.write(f"\\data\\\n{counts}".encode())
    for n, numbers in enumerate(values, 1):
        file.write(f"\n\\{n}-grams:\n".encode())
        lines = partial(_arpa_lines, model, model.words, levels[:n], numbers)
        file.writelines(
            workspace.map(f"Writing {n}-grams", lines, row_blocks(len(levels[n - 1]), _ROWS))
        )
    file.write(b"\n\\end\\\n")


def _arpa_lines(
    model: BoundModel, words: pa.Array, levels: list[Level], values: Values, rows: slice
) -> memoryview:
    columns = word_columns(levels, rows)
    log10_probs = values.log10_probs[rows].copy()
    # Other tools need the parts of a listed n-gram to be listed, so they get their backed-off value.
    if (unlisted := np.isnan(log10_probs)).any():
        ngrams = [column[unlisted] for column in columns]
        log10_probs[unlisted] = walk_ngrams(model.chooser.current(), ngrams)
    log10_probs[columns[-1] == BOS_ID] = LOG10_OF_START
    # Rounding can leave a certain word a hair above 0, which KenLM refuses.
    fields = [_decimal(np.minimum(log10_probs, 0)), _phrases(words, columns)]
    if len(values.log10_backoffs):
        fields.append(_decimal(values.log10_backoffs[rows]))
    return _lines(fields)


def _decimal(numbers: Array) -> pa.Array:
    """The shortest digits that read back as the same 32-bit number."""
    return to_arrow(np.maximum(numbers, np.float32(LOG10_OF_ZERO))).cast(pa.large_string())


def _text(separator: str) -> pa.Scalar:
    return strings_of([separator])[0]


def _phrases(words: pa.Array, columns: list[Ids]) -> pa.Array:
    return pc.binary_join_element_wise(*(words.take(to_arrow(c)) for c in columns), _text(" "))


def _lines(fields: list[pa.Array]) -> memoryview:
    last = pc.binary_join_element_wise(fields[-1], _text(""), _text("\n"))
    data, bounds = string_parts(pc.binary_join_element_wise(*fields[:-1], last, _text("\t")))
    return data[: bounds[-1]].data


def count_tables(words: pa.Array, levels: list[Level], workspace: Workspace) -> Iterator[pa.Table]:
    """Tables of `ngram`, `n` and `count`, by order and then by words."""

    def table(n: int, rows: slice) -> pa.Table:
        counts = levels[n - 1].counts
        assert counts is not None
        phrases = _phrases(words, word_columns(levels[:n], rows))
        orders = np.full(len(phrases), n, np.int32)
        return to_table({"ngram": phrases, "n": orders, "count": counts[rows].astype(np.int64)})

    for n, level in enumerate(levels, 1):
        yield from workspace.map(
            f"Writing {n}-grams", partial(table, n), row_blocks(len(level), _ROWS)
        )


def write_count_lines(file: IO[bytes], tables: Iterator[pa.Table]) -> None:
    for table in tables:
        file.write(
            _lines([table["ngram"].chunk(0), table["count"].chunk(0).cast(pa.large_string())])
        )
