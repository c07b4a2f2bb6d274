import math
import random

import pyarrow as pa
import pytest

from lmstore.io.cells import to_json
from lmstore.io.json_rows import json_rows

VALUES = {
    "row": [0, -7, 2**62],
    'a "name"': ["", "a,b", 'say "x"\n', "naïve\\", "\x00", "日本", None],
    "log10_prob": [0.0, -0.0, -0.1, 1e-7, 1e22, -math.inf, math.nan, -5.396065264940262],
    "perplexity": [1.5, None],
    "oov": [True, False],
}


@pytest.mark.parametrize("rows", [0, 1, 600, 20_000])
def test_columns_give_the_text_that_rows_do(rows):
    rng = random.Random(rows)
    table = pa.table({name: rng.choices(values, k=rows + 1) for name, values in VALUES.items()})
    # A slice of several chunks.
    table = pa.concat_tables([table[1 : rows // 2 + 1], table[rows // 2 + 1 :]])
    assert b"".join(json_rows(table, "\n")) == b"".join(
        to_json(r) + b"\n" for r in table.to_pylist()
    )
