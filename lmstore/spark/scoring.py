"""Score a Spark DataFrame on its executors, which map the store and its index from a shared disk."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from lmstore.errors import StoreError
from lmstore.io.outputs import free_names
from lmstore.results import SCORE_COLUMNS
from lmstore.scoring.choice import BUILD_AFTER_TOKENS
from lmstore.scoring.stored_model import StoredModel
from lmstore.spark.session import by_position


def score_frame(
    frame: Any,
    column: str | None,
    model: Callable[[], StoredModel],
    score: Callable[[pa.Table], Iterator[pa.Table]],
) -> Any:
    """The executors call `model` and `score`, which pickle as references to the store."""
    from pyspark.sql.types import StructType

    model().lookup.prepared_for(BUILD_AFTER_TOKENS + 1)
    fingerprint, (rows, text) = model().entry.fingerprint, by_position(frame, column)
    schema = StructType(list(rows.schema))
    for name, kind in SCORE_COLUMNS.items():
        schema.add(name, kind.replace("bigint", "long"))

    def add_scores(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if model().entry.fingerprint != fingerprint:
            raise StoreError(
                "The model was rewritten after this job was planned. Refresh, and score again."
            )
        for batch in batches:
            scores = pa.concat_tables(score(pa.table({"text": batch[text]})))
            columns = [*batch.columns, *(column.combine_chunks() for column in scores.columns)]
            yield pa.RecordBatch.from_arrays(columns, schema.names)

    names = free_names(list(SCORE_COLUMNS), frame.columns)
    return rows.mapInArrow(add_scores, schema).toDF(*frame.columns, *names)
