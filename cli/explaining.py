"""Print a derivation for a reader with a calculator."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from lmstore.cli.printing import cell_text

if TYPE_CHECKING:
    from lmstore.analysis.explain import Explanation, Step


def print_explanation(explanation: "Explanation") -> None:
    for line in _lines(explanation):
        print(cell_text(line))


def _lines(explanation: "Explanation") -> Iterator[str]:
    for _, steps in groupby(explanation.steps, lambda step: step.factor):
        # Each lower order is indented under the one that uses it.
        for depth, step in enumerate(step for step in steps if step.used):
            yield from ("  " * depth + line for line in _step_lines(step))
        yield ""
    width = max(map(len, explanation.legend), default=0)
    yield from (f"{symbol:<{width}}  {meaning}" for symbol, meaning in explanation.legend.items())
    yield ""
    factors = " * ".join(cell_text(factor.prob) for factor in explanation.factors)
    product = f"{factors} = " if len(explanation.factors) > 1 else ""
    yield f"product = {product}{explanation.prob:.6g}, log10 = {explanation.log10_prob:.6g}"
    if explanation.attested:
        yield "Every n-gram is attested."
    else:
        yield f"Not every n-gram is attested. The first that is not: {explanation.first_unattested}"


def _step_lines(step: "Step") -> Iterator[str]:
    for equation in step.equations:
        yield f"{equation.symbol} = {equation.formula}"
        value = cell_text(equation.value)
        yield f"    = {equation.arithmetic}" + f" = {value}" * (value != equation.arithmetic)
    if step.note:
        yield step.note
