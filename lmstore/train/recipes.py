"""How a model is made from counts. The store keeps it, to make the model again when they change."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lmstore.errors import UsageError
from lmstore.methods import METHODS, TOP_PREFIX, Method
from lmstore.storage.catalog import Catalog, ModelEntry
from lmstore.train.parameters import Given, Values, read_given

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Recipe:
    name: str
    method: Method
    order: int
    chosen: Values
    is_default: bool
    # What is not smoothing: `adapt` holds tuned cache weights, and `prunings` a list of cuts.
    extras: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def new(cls, name: str, method: Method, order: int, given: Given, is_default: bool) -> "Recipe":
        check_model_name(name)
        return cls(name, method, order, read_given(given, method, order), is_default)

    @classmethod
    def of(cls, entry: ModelEntry) -> "Recipe":
        extras = dict(entry.recipe)
        method = METHODS[extras.pop("method")]
        chosen = {(n, name): value for n, name, value in extras.pop("chosen")}
        del extras["fitted"]
        return cls(entry.model, method, entry.max_order, chosen, entry.is_default, extras)

    @property
    def prunings(self) -> list[dict[str, Any]]:
        return list(self.extras.get("prunings", []))

    def at_order(self, order: int) -> "Recipe":
        """The same method at another order, with the choices that still apply."""
        moves = self.method.uses_continuation_counts and order != self.order
        top = min(order, self.order)
        # At the new top order, Kneser-Ney changes from continuation counts to raw ones.
        chosen = {k: v for k, v in self.chosen.items() if k[0] < top or (k[0] == top and not moves)}
        for (n, name), value in self.chosen.items():
            if moves and n == order and name.startswith(TOP_PREFIX):
                chosen[n, name.removeprefix(TOP_PREFIX)] = value
        return replace(self, order=order, chosen=chosen)

    def saved(self, fitted: Values) -> dict[str, Any]:
        """As JSON, with all the parameters that were used, so that later edits can be told."""
        return {
            **self.extras,
            "method": self.method.name,
            "chosen": as_rows(self.chosen),
            "fitted": as_rows(fitted),
        }


def as_rows(values: Values) -> list[tuple[int, str, float]]:
    return [(n, name, value) for (n, name), value in sorted(values.items())]


def recipes_of(catalog: Catalog) -> list[Recipe]:
    return [Recipe.of(entry) for entry in catalog.models]


def check_model_name(name: str) -> None:
    if not name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise UsageError(f"{name[:80]!r} cannot name a model. Use a short line of printable text.")
