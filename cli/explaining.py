"""Print a derivation for a reader with a calculator."""

from dataclasses import astuple, fields
from typing import TYPE_CHECKING

from lmstore.cli.printing import cell_text, show
from lmstore.results import Rows

if TYPE_CHECKING:
    from lmstore.analysis.explain import Explanation


def print_explanation(explanation: "Explanation", method: str) -> None:
    steps = explanation.steps
    show(Rows([field.name for field in fields(steps[0])], list(map(astuple, steps))), "table")
    print()
    if steps[0].count is None:
        print("prob = the listed value, or else backoff_weight * lower_prob")
    else:
        print("prob = (count - discount) / context_count + backoff_weight * lower_prob")
    if method.endswith("kneser-ney"):
        print("Below each factor's first row, a count is the number of distinct preceding words.")
    print()
    for factor in explanation.factors:
        given = f" | {factor.history}" if factor.history else ""
        print(cell_text(f"p({factor.word}{given}) = {factor.prob:.6g}"))
    print(f"product = {explanation.prob:.6g}, log10 = {explanation.log10_prob:.6g}")
    if explanation.attested:
        print("Every n-gram is attested.")
    else:
        print(
            cell_text(
                f"Not every n-gram is attested. The first that is not: {explanation.first_unattested}"
            )
        )
