"""Keep Unicode normalization linear on long runs of combining marks.

Python and DuckDB put marks in canonical order by swapping neighbours, which takes time in the
square of a run's length. A run that is sorted beforehand normalizes to the very same text.
"""

import unicodedata
from itertools import groupby
from typing import Any

LONG_RUN = 100


def with_sorted_marks(text: str) -> str:
    if len(text) < LONG_RUN or text.isascii():
        return text
    import regex

    return regex.sub(rf"\p{{M}}{{{LONG_RUN},}}", _sorted_run, text)


def _sorted_run(run: Any) -> str:
    marks = "".join(unicodedata.normalize("NFD", mark) for mark in run[0])
    # Marks of class 0 never move, and none moves past them.
    parts = groupby(marks, lambda mark: unicodedata.combining(mark) > 0)
    return "".join("".join(sorted(part, key=unicodedata.combining)) for _, part in parts)
