"""Verify a store's invariants, by SQL."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from lmstore.errors import StoreError
from lmstore.runtime.progress import report
from lmstore.storage.snapshot import Snapshot

_EXAMPLES = 3


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    problem: str | None


def check_store(snapshot: Snapshot) -> list[Finding]:
    checks = list(_checks(snapshot))
    findings = []
    for done, (name, template, values) in enumerate(checks):
        report(f"Checking {name}", done, len(checks))
        entry = values.get("entry")
        methods = [entry.smoothing] if entry and entry.smoothing else []
        query = snapshot.schema.render(f"checks/{template}", **values, methods=methods)
        try:
            # Each check gives a row per fault, which says what is wrong.
            [(faults, example)] = snapshot.rows(
                f"SELECT count(*), array_to_string(min(problem, {_EXAMPLES}), ' ') FROM ({query})"
            )
        except (StoreError, duckdb.OutOfMemoryException) as error:
            faults, example = 1, f"Cannot be read: {str(error).splitlines()[0]}"
        more = f" (and {faults - _EXAMPLES:,} more)" if faults > _EXAMPLES else ""
        findings.append(Finding(name, not faults, f"{example}{more}" if faults else None))
    return findings


def _checks(snapshot: Snapshot) -> Iterator[tuple[str, str, dict[str, Any]]]:
    catalog = snapshot.catalog
    yield "vocabulary", "vocabulary", {}
    for n in range(1, catalog.order + 1):
        yield f"{n}-grams", "ngrams", {"n": n}
    for entry in catalog.models:
        if entry.smoothing:
            yield f"{entry.model}: parameters", "parameters", {"entry": entry}
        for n in range(1, entry.max_order + 1):
            yield f"{entry.model}: {n}-gram values", "values", {"entry": entry, "n": n}
