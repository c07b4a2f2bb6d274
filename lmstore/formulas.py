"""Run a method's SQL macros on arrays: a projection over columns that are already lined up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from lmstore.arrays import (
    Array,
    Floats,
    Ids,
    Integers,
    as_log10,
    owners_of,
    take,
    to_numpy,
    to_table,
)
from lmstore.jit import at, kernel
from lmstore.kinds import sort_into_kinds
from lmstore.methods import Method, as_literals
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.snapshot import Database, Snapshot
from lmstore.trie import children_of

_TIMES = ("n1", "n2", "n3", "n4", "n5")


@dataclass(frozen=True)
class Formulas:
    """A method's macros at one order, with that order's parameters filled in."""

    database: Database
    prefix: str
    method: Method
    constants: Mapping[str, float]

    @classmethod
    def of(cls, snapshot: Snapshot, entry: ModelEntry, n: int, role: str = "") -> "Formulas":
        """As a stored model was fitted. The role TOP_PREFIX is for histories of just n - 1 words."""
        assert entry.smoothing
        fitted = {name: value for k, name, value in entry.recipe["fitted"] if k == n}
        values = {
            name: fitted.get(role + name, fitted[name]) for name in entry.smoothing.parameters
        }
        constants = {"n": n, "v": snapshot.catalog.vocabulary_size - 1, **values}
        return cls(snapshot, snapshot.catalog.prefix, entry.smoothing, constants)

    def call(self, macro: str, **bound: float) -> str:
        literals = as_literals({**self.constants, **bound})
        return f"({self.method.call(macro, self.prefix, literals)})::DOUBLE"

    def evaluate(self, columns: Mapping[str, Array]) -> list[Floats]:
        """For each row: `weight`, and `prob` if `lower` is 0 and if it is 1."""
        result = self.database.table(
            f"SELECT weight, {self.call('prob', lower=0)}, {self.call('prob', lower=1)} "
            f"FROM (SELECT *, {self.call('weight')} AS weight FROM lined_up)",
            lined_up=to_table(columns),
        )
        return list(map(to_numpy, result.columns))


@dataclass(frozen=True)
class Estimates:
    """Each row's probability and each context's backoff weight."""

    probs: Floats
    kind_weights: Floats
    context_kinds: Ids

    @property
    def log10_backoffs(self) -> Array:
        return take(as_log10(self.kind_weights), self.context_kinds)


def estimate_order(
    formulas: Formulas,
    counts: Array,
    lower: Floats,
    starts: Array,
    whole: range,
    out: Floats | None = None,
) -> Estimates:
    """For contexts cut at `starts`, of which those in `whole` are all the history there is.

    Most contexts and rows have the same statistics as many others, so the macros run once for each
    kind. `prob` is linear in `lower`, so its values at 0 and at 1 give all the others.
    """
    method = formulas.method
    names = {*method.arguments("weight"), *method.arguments("prob")}
    kinds = sort_into_kinds(counts, starts, whole, all_differ="lower_mass" in names)
    rows, cuts = children_of(starts, kinds.contexts)
    contexts = context_statistics(names, counts[rows], lower[rows], cuts)
    contexts["whole"] = (whole.start <= kinds.contexts) & (kinds.contexts < whole.stop)
    # A row with no count for each kind of context follows, since a context may have no rows.
    owners = np.concatenate([kinds.row_contexts, np.arange(len(kinds.contexts), dtype=np.int32)])
    columns = {name: values[owners] for name, values in contexts.items()}
    columns["c"] = np.pad(kinds.row_counts, (0, len(kinds.contexts)))
    weights, at_zero, at_one = formulas.evaluate(columns)
    probs = np.empty(len(counts)) if out is None else out
    interpolate(kinds.of_rows, at_zero, at_one - at_zero, lower, probs)
    return Estimates(probs, weights[len(kinds.row_counts) :], kinds.of_contexts)


@kernel
def interpolate(kinds: Ids, starts: Floats, slopes: Floats, lower: Floats, values: Floats) -> None:
    for i in range(len(kinds)):
        values[i] = starts[at(kinds[i])] + slopes[at(kinds[i])] * lower[i]


def context_statistics(
    names: Collection[str], counts: Integers, lower: Floats, starts: Integers
) -> dict[str, Array]:
    """Those of total, types, n1 ... n5 and lower_mass that are named, for contexts cut at `starts`."""
    statistics: dict[str, Array] = {"total": np.empty(len(starts) - 1, np.int64)}
    wanted = max((int(name[1]) for name in names if name in _TIMES), default=0)
    tallies = np.empty((1 + wanted, len(starts) - 1), np.int32)
    _summarize(counts, starts, statistics["total"], tallies)
    statistics |= {
        name: row for name, row in zip(("types", *_TIMES), tallies, strict=False) if name in names
    }
    if "lower_mass" in names:
        masses = np.bincount(owners_of(starts), lower * (counts > 0), len(starts) - 1)
        statistics["lower_mass"] = masses.astype(np.float64, copy=False)
    return statistics


@kernel
def _summarize(counts: Integers, starts: Integers, totals: Array, tallies: Array) -> None:
    """Row 0 of `tallies` gets the number of counts above 0, and row r that of counts equal to r."""
    # Differences of running sums, because most contexts are too short for a loop of their own.
    running = np.zeros(len(counts) + 1, np.int64)
    for i in range(len(counts)):
        running[i + 1] = running[i] + counts[i]
    for context in range(len(totals)):
        totals[context] = running[at(starts[context + 1])] - running[at(starts[context])]
    for r in range(len(tallies)):
        for i in range(len(counts)):
            running[i + 1] = running[i] + int(counts[i] == r if r else counts[i] > 0)
        for context in range(len(totals)):
            tallies[r, context] = running[at(starts[context + 1])] - running[at(starts[context])]
