"""Verify a store's invariants: those of single rows by SQL, and those across orders on arrays."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from lmstore.analysis.invariants import EXAMPLES, Faults, level_faults, value_faults
from lmstore.errors import StoreError
from lmstore.ngrams.statistics import Statistics
from lmstore.ngrams.trie import NgramValues
from lmstore.runtime.arrays import integer_type
from lmstore.runtime.budget import Budget
from lmstore.runtime.workspace import Workspace
from lmstore.settings import Resources
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.reading import each_level, read_order
from lmstore.storage.snapshot import Snapshot


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    problem: str | None


def check_store(snapshot: Snapshot, resources: Resources) -> list[Finding]:
    folder = Path(resources.temp_dir or tempfile.gettempdir())
    workspace = Workspace(Budget.of(resources.memory), folder)
    with snapshot.limited(workspace.budget.shared_reading_bytes()):
        return list(_Checker(snapshot, workspace).findings())


def _finding(check: str, all_faults: Iterable[Faults]) -> Finding:
    count, examples = 0, []
    try:
        for faults in all_faults:
            count += faults.count
            examples += faults.examples
    except (StoreError, duckdb.OutOfMemoryException) as error:
        count += 1
        examples.append(f"Cannot be read: {str(error).splitlines()[0]}")
    more = f" (and {count - EXAMPLES:,} more)" if count > EXAMPLES else ""
    return Finding(check, not count, " ".join(examples[:EXAMPLES]) + more if count else None)


def _unchecked(damaged: str) -> Faults:
    return Faults(1, [f"Not checked in full, since the {damaged} are damaged."])


class _Checker:
    def __init__(self, snapshot: Snapshot, workspace: Workspace) -> None:
        self._snapshot, self._workspace, catalog = snapshot, workspace, snapshot.catalog
        self._unread = each_level(snapshot, catalog.order, workspace, catalog.has_counts)
        # It has the levels up to the first that does not form a trie with those below.
        self._statistics = Statistics([], workspace, catalog.has_cutoff)

    def findings(self) -> Iterator[Finding]:
        catalog = self._snapshot.catalog
        yield _finding("vocabulary", self._by_sql("vocabulary"))
        for n in range(1, catalog.order + 1):
            yield _finding(f"{n}-grams", self._ngrams(n))
        for entry in catalog.models:
            if entry.smoothing:
                yield _finding(
                    f"{entry.model}: parameters", self._by_sql("parameters", entry=entry)
                )
            values: list[NgramValues] = []
            for n in range(1, entry.max_order + 1):
                yield _finding(f"{entry.model}: {n}-gram values", self._values(entry, n, values))

    def _by_sql(self, template: str, **values: Any) -> Iterator[Faults]:
        """The query gives a row per fault, which says what is wrong."""
        query = self._snapshot.schema.render(f"checks/{template}", **values)
        [(count, examples)] = self._snapshot.rows(
            f"SELECT count(*), min(problem, {EXAMPLES}) FROM ({query})"
        )
        if count:
            yield Faults(count, examples)

    def _ngrams(self, n: int) -> Iterator[Faults]:
        statistics, levels = self._statistics, self._statistics.levels
        total = self._snapshot.value("SELECT coalesce(sum(count), 0) FROM vocabulary")
        in_rows = list(self._by_sql("ngrams", n=n, largest_count=np.iinfo(integer_type(total)).max))
        yield from in_rows
        if len(levels) < n - 1:
            yield _unchecked(f"{len(levels) + 1}-grams")
        elif not in_rows:
            yield from level_faults(self._snapshot, statistics, next(self._unread))

    def _values(self, entry: ModelEntry, n: int, values: list[NgramValues]) -> Iterator[Faults]:
        """Adds order n to the `values`."""
        yield from self._by_sql("values", entry=entry, n=n)
        # Other tools round their files, and some do not normalize them.
        if entry.method == "arpa":
            return
        continues = entry.smoothing and entry.smoothing.uses_continuation_counts
        if (sound := len(self._statistics.levels)) < min(n + bool(continues), entry.max_order):
            yield _unchecked(f"{sound + 1}-grams")
        elif len(values) < n - 1:
            yield _unchecked(f"{len(values) + 1}-gram values")
        else:
            values.append(read_order(self._snapshot, entry, n, self._workspace))
            yield from value_faults(self._statistics, entry, values)
