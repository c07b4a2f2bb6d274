"""Make a DataFrame in less time than scoring a short text takes, which pandas's constructor does not."""

import functools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from lmstore.runtime.arrays import Array


def frame_of(columns: Mapping[str, Array]) -> pd.DataFrame:
    """The columns are arrays of numbers, and become the frame's own."""
    if pd.__version__.startswith("2."):
        return pd.DataFrame(columns, copy=False)
    from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

    blocks = [(values[None], np.array([i])) for i, values in enumerate(columns.values())]
    rows = pd.RangeIndex(blocks[0][0].size)
    return create_dataframe_from_blocks(blocks, rows, _names(*columns).view())  # type: ignore[no-any-return]


@functools.cache
def _names(*names: str) -> "pd.Index[str]":
    return pd.Index(names)
