"""Run a method's SQL macros on arrays: a projection over columns that are already lined up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from lmstore.arrays import Array, Floats, Integers, owners_of, take, to_numpy, to_table
from lmstore.jit import at, kernel
from lmstore.methods import Method, as_literals
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.snapshot import Database, Snapshot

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

    def evaluate(self, macro: str, columns: Mapping[str, Array]) -> Floats:
        call = self.method.call(macro, self.prefix, as_literals(self.constants))
        result = self.database.table(
            f"SELECT ({call})::DOUBLE FROM lined_up", lined_up=to_table(columns)
        )
        return to_numpy(result.column(0))


def estimate_order(
    formulas: Formulas, counts: Array, lower: Floats, starts: Array, whole: Array
) -> tuple[Floats, Floats]:
    """Each context's backoff weight and each row's probability, for contexts cut at `starts`."""
    method = formulas.method
    names = {*method.arguments("weight"), *method.arguments("prob")}
    contexts = context_statistics(names, counts, lower, starts)
    if "whole" in names:
        contexts["whole"] = whole
    contexts["weight"] = formulas.evaluate("weight", contexts)
    owners = owners_of(starts)
    rows = {"c": counts, "lower": lower}
    for name in {"total", "weight", *method.arguments("prob")} & contexts.keys():
        rows[name] = take(contexts[name], owners)
    return contexts["weight"], formulas.evaluate("prob", rows)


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
