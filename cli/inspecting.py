"""Commands that look into a store."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lmstore
from lmstore.cli import options as o
from lmstore.cli.printing import print_model, print_record, show, show_batches
from lmstore.cli.progress import progress_bar
from lmstore.results import Rows


def info(db: o.Db = o.STORE, format: o.Format = "table") -> None:
    """Show what is in the store."""
    with lmstore.open(db) as store:
        facts = store.info()
    if format != "table":
        show(facts, format)
        return
    print_record((name, value) for name, value in vars(facts).items() if name != "models")
    for model in facts.models:
        print()
        print_model(model)


def sql(
    query: Annotated[str, Argument(help="A read-only query. - reads it from standard input.")],
    db: o.Db = o.STORE,
    format: o.Format = "table",
) -> None:
    """Run SQL on the store. It can also read your CSV and Parquet files."""
    with lmstore.open(db) as store:
        show_batches(store.sql_batches(sys.stdin.read() if query == "-" else query), format)


def index(
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    short_histories: Annotated[
        bool,
        Option(
            "--short-histories",
            help="Also index histories of fewer than order - 1 words, as autocomplete needs.",
        ),
    ] = False,
    memory: o.Memory = None,
    temp_dir: o.TempDir = None,
    format: o.Format = "table",
) -> None:
    """Build the indexes for fast scoring and searching now, not at first need."""
    with lmstore.open(db) as store, progress_bar():
        path = store.index(model, short_histories=short_histories, memory=memory, temp_dir=temp_dir)
    show(Rows(["index", "bytes"], [(str(path), path.stat().st_size)]), format)


def check(
    db: o.Db = o.STORE,
    memory: o.Memory = None,
    temp_dir: o.TempDir = None,
    format: o.Format = "table",
) -> None:
    """Verify that the store's counts and models are consistent."""
    with lmstore.open(db) as store, progress_bar():
        findings = store.check(memory=memory, temp_dir=temp_dir)
    show(Rows(["check", "ok", "problem"], [dataclasses.astuple(f) for f in findings]), format)
    if failed := [finding for finding in findings if not finding.ok]:
        raise lmstore.StoreError(
            f"{len(failed)} of the checks failed. The first: {failed[0].problem}"
        )


def export(
    file: Annotated[
        Path,
        Argument(
            help="A name that ends in .bin gets KenLM's format, .duckdb a store of this model alone, .tsv or "
            ".parquet the counts, and any other ARPA. Add .gz, .bz2, .xz or .zst to compress. "
            "- is standard output."
        ),
    ],
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    counts: o.Counts = False,
    memory: o.Memory = None,
    temp_dir: o.TempDir = None,
) -> None:
    """Write a model, or the n-gram counts, to a file."""
    with lmstore.open(db) as store, progress_bar(streams_results=str(file) == "-"):
        store.export(file, model=model, counts=counts, memory=memory, temp_dir=temp_dir)
