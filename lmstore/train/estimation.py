"""Stage 4: statistics and parameters in; a model's stored probabilities out."""

from contextlib import ExitStack

import numpy as np

from lmstore.arrays import Array, Floats, take
from lmstore.formulas import Formulas, estimate_order
from lmstore.statistics import Statistics
from lmstore.storage.tables import appending_values, as_log10
from lmstore.storage.writing import Draft
from lmstore.symbols import BOS_ID
from lmstore.train.parameters import Parameters
from lmstore.trie import Block, context_blocks


def formulas_at(draft: Draft, statistics: Statistics, parameters: Parameters, n: int) -> Formulas:
    constants = {"n": n, "v": statistics.predictable_words, **parameters.at(n)}
    return Formulas(draft, draft.prefix, parameters.method, constants)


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
