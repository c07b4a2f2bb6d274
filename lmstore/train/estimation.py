"""Stage 4: statistics and parameters in; a model's stored probabilities out.

The formulas run in DuckDB, as projections over columns that are already lined up.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from lmstore.arrays import Array, Floats, owners_of, take, to_numpy, to_table
from lmstore.methods import Method
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.snapshot import Database, Snapshot
from lmstore.storage.tables import appending_values, as_log10
from lmstore.storage.writing import Draft
from lmstore.symbols import BOS_ID
from lmstore.train.parameters import Parameters
from lmstore.train.statistics import Statistics, context_statistics
from lmstore.trie import Block, context_blocks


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
        bound = {name: f"'{value!r}'::DOUBLE" for name, value in self.constants.items()}
        call = self.method.call(macro, self.prefix, bound)
        result = self.database.table(
            f"SELECT ({call})::DOUBLE FROM lined_up", lined_up=to_table(columns)
        )
        return to_numpy(result.column(0))


def formulas_at(draft: Draft, statistics: Statistics, parameters: Parameters, n: int) -> Formulas:
    constants = {"n": n, "v": statistics.predictable_words, **parameters.at(n)}
    return Formulas(draft, draft.prefix, parameters.method, constants)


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


def store_estimates(
    draft: Draft, statistics: Statistics, parameters: Parameters, model_id: int
) -> None:
    lower = np.array([1 / statistics.predictable_words])
    for n in range(1, parameters.order + 1):
        lower = _store_order(draft, statistics, parameters, model_id, n, lower)


def _store_order(
    draft: Draft,
    statistics: Statistics,
    parameters: Parameters,
    model_id: int,
    n: int,
    lower: Floats,
) -> Floats:
    """Estimate order n. That completes the order below, whose backoff weights come from here."""
    order, level = parameters.order, statistics.levels[n - 1]
    is_top = n == order
    counts = statistics.counts(n, parameters.method.uses_continuation_counts and not is_top)
    suffixes = statistics.suffixes(n)
    formulas = formulas_at(draft, statistics, parameters, n)
    probs = draft.workspace.zeros(0 if is_top else len(level), np.float64)

    def estimate(block: Block) -> tuple[dict[str, Array], dict[str, Array]]:
        whole = np.empty(0, bool)
        if "whole" in parameters.method.arguments("prob"):
            whole = statistics.is_whole(np.r_[block.contexts], n, order)
        weights, estimates = estimate_order(
            formulas,
            counts[block.rows],
            take(lower, suffixes[block.rows]),
            block.starts(level),
            whole,
        )
        if n == 1:
            estimates = np.where(level.words == BOS_ID, 0, estimates)
        if not is_top:
            probs[block.rows] = estimates
        below = {"log10_prob": as_log10(lower[block.contexts]), "log10_backoff": as_log10(weights)}
        return below, {"log10_prob": as_log10(estimates)} if is_top else {}

    with ExitStack() as stack:
        tables = {
            k: stack.enter_context(appending_values(draft, model_id, k, order))
            for k in (n - 1, n)
            if 0 < k < n or k == order
        }
        for values in draft.workspace.map(f"Estimating {n}-grams", estimate, context_blocks(level)):
            for k, columns in zip((n - 1, n), values, strict=True):
                if k in tables:
                    tables[k].append(columns)
    return probs


def unseen_log10_backoffs(
    draft: Draft, statistics: Statistics, parameters: Parameters
) -> list[float]:
    """Per order, the weight of a context that nothing follows."""
    if not parameters.method.is_score:
        return [0.0] * parameters.order
    nothing = {"total": np.zeros(1, np.int64)}
    return [
        float(
            as_log10(formulas_at(draft, statistics, parameters, n).evaluate("weight", nothing))[0]
        )
        for n in range(1, parameters.order + 1)
    ]
