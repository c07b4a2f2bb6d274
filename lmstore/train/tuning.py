"""Fit a method's free parameters to held-out text, by maximum likelihood."""

from dataclasses import replace

import numpy as np

from lmstore.arrays import Array, Floats, Ids, to_table
from lmstore.formulas import context_statistics
from lmstore.methods import Method, as_literals
from lmstore.statistics import Statistics
from lmstore.storage.writing import Draft
from lmstore.symbols import BOS_ID
from lmstore.train.parameters import Parameters, Values
from lmstore.trie import children_of, ngram_rows

# More tokens than this hardly move a few dozen parameters.
_ENOUGH_TOKENS = 1_000_000
_SMALLEST = 1e-6


def tune_parameters(
    draft: Draft, statistics: Statistics, parameters: Parameters, ids: Ids
) -> Parameters:
    """`ids` are whole sentences. Parameters that the user chose stay as they are."""
    from scipy.optimize import minimize

    method, order = parameters.method, parameters.order
    groups = [
        [(n, name) for n in orders if (n, name) not in parameters.chosen]
        for name in method.parameters
        for orders in (
            [range(1, order + 1)] if method.is_tied else [[n] for n in range(1, order + 1)]
        )
    ]
    groups = [group for group in groups if group]
    if not groups:
        return parameters

    def values_at(point: Floats) -> Values:
        return {
            key: float(np.exp(x)) for group, x in zip(groups, point, strict=True) for key in group
        }

    held_out = _held_out_statistics(statistics, method, order, ids)
    with draft.registered(held_out=to_table(held_out)):
        draft.rows("CREATE OR REPLACE TEMP TABLE tuning AS SELECT * FROM held_out")

    def cost(point: Floats) -> float:
        trial = replace(parameters, chosen=parameters.chosen | values_at(point))
        return -float(draft.value(_likelihood_query(draft.prefix, statistics, trial)))

    # On a logarithmic scale, since k may lie anywhere between 1e-6 and 1.
    highs = [method.parameters[group[0][1]].high * (1 - _SMALLEST) for group in groups]
    start = np.minimum([parameters.values[group[0]] for group in groups], highs)
    best = minimize(
        cost,
        np.log(start),
        method="L-BFGS-B",
        bounds=[(np.log(_SMALLEST), np.log(high)) for high in highs],
        options={"ftol": 1e-7, "eps": 1e-6},
    )
    return replace(parameters, chosen=parameters.chosen | values_at(best.x))


def _held_out_statistics(
    statistics: Statistics, method: Method, order: int, ids: Ids
) -> dict[str, Array]:
    """A row per token, with the formula's arguments at each order: `c_1`, `total_1`, ..."""
    predicted = np.flatnonzero(ids != BOS_ID)
    predicted = predicted[:: len(predicted) // _ENOUGH_TOKENS + 1]
    rows = ngram_rows(statistics.levels[:order], ids)
    names = {*method.arguments("weight"), *method.arguments("prob")}
    columns: dict[str, Array] = {}
    for n in range(1, order + 1):
        counts = statistics.counts(n, method.uses_continuation_counts and n < order)
        contexts = rows[n - 2][predicted - 1] if n > 1 else np.zeros(len(predicted), np.int64)
        distinct, inverse = np.unique(contexts, return_inverse=True)
        children, starts = children_of(statistics.levels[n - 1].starts, distinct)
        found = context_statistics(names, counts[children], np.empty(0), starts)
        columns |= {f"{name}_{n}": values[inverse] for name, values in found.items()}
        own = rows[n - 1][predicted]
        columns[f"c_{n}"] = np.where(own >= 0, counts[own] if len(counts) else 0, 0)
        whole = statistics.whole_contexts(n, order)
        columns[f"whole_{n}"] = (n == order) | ((whole.start <= contexts) & (contexts < whole.stop))
    return columns


def _likelihood_query(prefix: str, statistics: Statistics, parameters: Parameters) -> str:
    """The mean log probability of the tokens, with one CTE for each order."""
    method, size = parameters.method, statistics.predictable_words
    steps = [f"order_0 AS (SELECT *, 1 / {size} AS prob_0 FROM tuning)"]
    for n in range(1, parameters.order + 1):
        bound = {
            name: f"{name}_{n}" for name in ("c", "total", "types", "n1", "n2", "whole", "weight")
        }
        bound |= {"lower": f"prob_{n - 1}", "v": str(size)}
        bound |= as_literals(parameters.at(n))
        steps.append(
            f"order_{n} AS (SELECT *, {method.call('prob', prefix, bound)} AS prob_{n} FROM "
            f"(SELECT *, {method.call('weight', prefix, bound)} AS weight_{n} FROM order_{n - 1}))"
        )
    top = parameters.order
    return f"WITH {', '.join(steps)} SELECT avg(ln(prob_{top})) FROM order_{top}"
