"""Fit a method's free parameters to held-out text, by maximum likelihood."""

from dataclasses import replace
from itertools import chain

import numpy as np

from lmstore.ngrams.statistics import Statistics
from lmstore.ngrams.trie import children_of, ngram_rows
from lmstore.runtime.arrays import Array, Floats, Ids
from lmstore.smoothing.formulas import Formulas, context_statistics, interpolate
from lmstore.smoothing.methods import Method
from lmstore.smoothing.parameters import Parameters, ParameterValues
from lmstore.text.symbols import BOS_ID

# More tokens than this hardly move a few dozen parameters.
_ENOUGH_TOKENS = 1_000_000
_SMALLEST = _STEP = 1e-6

# The formula's arguments for each group of tokens, and each token's group.
_HeldOut = tuple[dict[str, Array], Array]


def tune_parameters(statistics: Statistics, parameters: Parameters, ids: Ids) -> Parameters:
    """`ids` are whole sentences. Parameters that the user chose stay as they are."""
    from scipy.optimize import minimize

    method, order = parameters.method, parameters.order
    # Each unknown is a list of parameters that share one value.
    unknowns = [
        [(n, name) for n in orders if (n, name) not in parameters.chosen]
        for name in method.parameters
        for orders in (
            [range(1, order + 1)] if method.is_tied else [[n] for n in range(1, order + 1)]
        )
    ]
    unknowns = [tied for tied in unknowns if tied]
    if not unknowns:
        return parameters

    def values_at(point: Floats) -> ParameterValues:
        return {
            key: float(np.exp(x)) for tied, x in zip(unknowns, point, strict=True) for key in tied
        }

    held_out = _held_out_statistics(statistics, method, order, ids)

    formulas = Formulas(method, {"v": statistics.predictable_words})

    def cost_and_gradient(point: Floats) -> tuple[float, Floats]:
        points = [point, *(point - _STEP * np.eye(len(point)))]
        trials = [replace(parameters, chosen=parameters.chosen | values_at(p)) for p in points]
        cost, *nearby = _costs(formulas, held_out, trials)
        return cost, (cost - np.array(nearby)) / _STEP

    # On a logarithmic scale, since k may lie anywhere between 1e-6 and 1.
    highs = [method.parameters[tied[0][1]].high * (1 - _SMALLEST) for tied in unknowns]
    start = np.minimum([parameters.values[tied[0]] for tied in unknowns], highs)
    best = minimize(
        cost_and_gradient,
        np.log(start),
        jac=True,
        method="L-BFGS-B",
        bounds=[(np.log(_SMALLEST), np.log(high)) for high in highs],
        options={"ftol": 1e-7},
    )
    return replace(parameters, chosen=parameters.chosen | values_at(best.x))


def _costs(formulas: Formulas, held_out: list[_HeldOut], trials: list[Parameters]) -> list[float]:
    """The tokens' mean surprisal in each trial. One query runs each order's distinct settings."""
    names = list(formulas.method.parameters)
    chains = [[(n, *trial.at(n).values()) for n in range(1, len(held_out) + 1)] for trial in trials]
    firsts, parts, rows = {}, [], 0
    for setting in dict.fromkeys(chain.from_iterable(chains)):
        columns = held_out[int(setting[0]) - 1][0]
        size = len(columns["c"])
        parts.append(
            columns | {k: np.full(size, v) for k, v in zip(["n", *names], setting, strict=True)}
        )
        firsts[setting], rows = rows, rows + size
    _, at_zero, at_one = formulas.evaluate(
        {k: np.concatenate([p[k] for p in parts]) for k in parts[0]}
    )
    slopes, costs = at_one - at_zero, []
    for settings in chains:
        probs = np.full(len(held_out[0][1]), 1 / formulas.constants["v"])
        for setting, (_, groups) in zip(settings, held_out, strict=True):
            interpolate(groups, at_zero[firsts[setting] :], slopes[firsts[setting] :], probs, probs)
        costs.append(-float(np.log(probs).mean()))
    return costs


def _held_out_statistics(
    statistics: Statistics, method: Method, order: int, ids: Ids
) -> list[_HeldOut]:
    predicted = np.flatnonzero(ids != BOS_ID)
    predicted = predicted[:: len(predicted) // _ENOUGH_TOKENS + 1]
    rows = ngram_rows(statistics.levels[:order], ids)
    names = {*method.arguments("weight"), *method.arguments("prob")}
    orders = []
    for n in range(1, order + 1):
        counts = statistics.counts(n, method.uses_continuation_counts and n < order)
        contexts = rows[n - 2][predicted - 1] if n > 1 else np.zeros(len(predicted), np.int64)
        distinct, inverse = np.unique(contexts, return_inverse=True)
        children, starts = children_of(statistics.levels[n - 1].starts, distinct)
        # A context that was not seen comes first, as -1.
        seen, dropped = int(distinct[0] < 0), np.zeros(len(distinct), np.int64)
        if (after := statistics.dropped(n, distinct[seen:], children, starts[seen:])) is not None:
            dropped[seen:] = after
        found = context_statistics(names, counts[children], np.empty(0), starts, dropped)
        columns = {name: values[inverse] for name, values in found.items()}
        own, full = rows[n - 1][predicted], statistics.full_histories(n, order)
        columns["c"] = np.where(own >= 0, counts[own] if len(counts) else 0, 0)
        columns["full_history"] = (full.start <= contexts) & (contexts < full.stop)
        orders.append(_distinct_rows(columns))
    return orders


def _distinct_rows(columns: dict[str, Array]) -> _HeldOut:
    order = np.lexsort(list(columns.values()))
    is_first = np.any([np.diff(c[order], prepend=-1) for c in columns.values()], axis=0)
    firsts, groups = order[is_first], np.empty(len(order), np.int32)
    groups[order] = np.cumsum(is_first) - 1
    return {name: values[firsts] for name, values in columns.items()}, groups
