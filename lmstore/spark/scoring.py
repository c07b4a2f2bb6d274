"""Score a Spark DataFrame on its executors, which map the store and its index from a shared disk."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lmstore.errors import StoreError
from lmstore.spark.session import text_column
from lmstore.text.outputs import free_names

if TYPE_CHECKING:
    from lmstore.model import Model

_COLUMNS = {"log10_prob": "double", "tokens": "long", "oovs": "long", "perplexity": "double"}


def score_frame(lm: "Model", frame: Any, column: str | None, prose: bool, adapt: bool) -> Any:
    from pyspark.sql.types import StructType

    model = lm.bound()
    if model.chooser.mode != "sql":
        with suppress(StoreError):  # on a read-only disk, each executor makes do
            lm.store.index(lm.name)
    names = free_names(list(_COLUMNS), frame.columns)
    schema = StructType(list(frame.schema))
    for name, kind in zip(names, _COLUMNS.values(), strict=True):
        schema.add(name, kind)
    place = frame.columns.index(text_column(frame, column))
    options = {"prose": prose, "adapt": adapt}
    return frame.mapInArrow(
        partial(_score, lm, model.entry.fingerprint, place, names, options), schema
    )


def _score(
    lm: "Model",
    fingerprint: str,
    place: int,
    names: list[str],
    options: dict[str, Any],
    rows: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    if lm.bound().entry.fingerprint != fingerprint:
        raise StoreError(
            "The model was rewritten after this job was planned. Refresh, and score again."
        )
    for batch in rows:
        scores = pa.concat_tables(
            lm.score_batches(pa.table({"text": batch.column(place)}), **options)
        )
        columns = [*batch.columns, *(column.combine_chunks() for column in scores.columns)]
        yield pa.RecordBatch.from_arrays(columns, batch.schema.names + names)
