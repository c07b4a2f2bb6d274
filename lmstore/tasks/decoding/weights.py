"""The weights of a text's score, and fitting them to texts that are known."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import NamedTuple

import numpy as np

from lmstore.errors import UsageError

_LARGEST = 1000
# The spacing of the grid that tuning tries.
_STEPS = {"lm": 0.5, "length": 1.0, "oov": 2.0}


class Weights(NamedTuple):
    """What is added to the natural logarithm of a text's probability under the recognizer."""

    lm: float = 2.0  # times the log10 probability
    length: float = 1.0  # for each token
    oov: float = 0.0  # for each unknown token
    hotword: float = 5.0  # for each hot word or phrase


def checked_weights(given: Mapping[str, float | None]) -> dict[str, float]:
    """Those that are not None."""
    for name, value in given.items():
        lowest = 0 if name in ("lm", "hotword") else -_LARGEST
        if value is not None and not (isinstance(value, Real) and lowest <= value <= _LARGEST):
            raise UsageError(
                f"The {name} weight must be from {lowest} to {_LARGEST}, not {value!r}."
            )
    return {name: float(value) for name, value in given.items() if value is not None}


def fit_weights(
    errors: Callable[[Weights], float], start: Weights, fixed: Collection[str]
) -> Weights:
    """Weights that make few word errors, and never more than `start`.

    On little speech, the very best weights are so by chance. The mean of the good ones does better
    on other speech.
    """
    errors = functools.cache(errors)
    free = [name for name in _STEPS if name not in fixed]

    def around(centre: Weights, multiples: Sequence[float]) -> list[Weights]:
        axes = [[getattr(centre, name) + m * _STEPS[name] for m in multiples] for name in free]
        grid = (centre._replace(**dict(zip(free, point, strict=True))) for point in product(*axes))
        return [weights for weights in grid if weights.lm >= 0]

    # A pattern search finds the region. Ties go to the centre, which comes first.
    best = start
    for stride in (4, 2):
        while (better := min(around(best, (0, stride, -stride)), key=errors)) != best:
            best = better
    grid = around(best, (0, 1, -1, 2, -2))
    best = min(grid, key=errors)
    # About how far chance moves the difference between two counts of errors.
    noise = math.sqrt(errors(best)) / 2
    shares = [math.exp((errors(best) - errors(weights)) / max(noise, 0.1)) for weights in grid]
    means = Weights(*np.average(grid, axis=0, weights=shares).round(2).tolist())
    mean = start._replace(**{name: getattr(means, name) for name in free})
    enough = min(errors(start), errors(best) + noise)
    return next(weights for weights in (mean, start, best) if errors(weights) <= enough)
