"""Commands that add, remove and compare a store's models."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import lmstore
from lmstore.cli import options as o
from lmstore.cli.printing import print_model, show
from lmstore.cli.progress import progress_bar

Name = Annotated[str, Argument(help="The model's name.")]
Default = Annotated[bool, Option("--default", help="Make it the default model.")]


def fit(
    name: Name,
    db: o.Db = o.STORE,
    smoothing: o.Smoothing = None,
    order: Annotated[int | None, Option(help="The model's order. By default, the store's.")] = None,
    param: o.Param = None,
    tune: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Held-out text to fit the method's parameters, and the weights of --adapt, to.",
        ),
    ] = None,
    default: Default = False,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    prose: o.Prose = False,
    memory: o.Memory = None,
    temp_dir: o.TempDir = None,
    format: o.Format = "table",
) -> None:
    """Estimate a model from the counts.

    Without --smoothing, an existing model is fitted again with its rows in smoothing_parameters.
    """
    with lmstore.open(db) as store:
        with progress_bar():
            store.fit(name, smoothing, **o.keywords(store.fit, locals(), param=o.parameters(param)))
        _show_model(store, name, format)


def _show_model(store: lmstore.Store, name: str, format: o.FormatName) -> None:
    [model] = [model for model in store.info().models if model.model == name]
    if format == "table":
        print_model(model)
    else:
        show(model, format)


def drop(
    name: Name, db: o.Db = o.STORE, memory: o.Memory = None, temp_dir: o.TempDir = None
) -> None:
    """Remove a model. The counts stay."""
    with lmstore.open(db) as store:
        store.drop(name, memory=memory, temp_dir=temp_dir)


def prune(
    name: Annotated[str, Argument(help="The new model's name.")],
    db: o.Db = o.STORE,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model to prune, if not the default one.")
    ] = None,
    counts: Annotated[
        str | None,
        Option(
            metavar="0,0,1",
            help="Per order, drop n-grams that occur this often or less. "
            "The last number holds for higher orders.",
        ),
    ] = None,
    entropy: Annotated[
        float | None,
        Option(
            help="Drop n-grams whose loss raises perplexity by less than this share, such as 1e-8."
        ),
    ] = None,
    size: Annotated[
        str | None,
        Option(
            metavar="N|SIZE",
            help="Prune by entropy to at most this many n-grams or, as in 20MB, to this size "
            "as a store of its own.",
        ),
    ] = None,
    default: Default = False,
    memory: o.Memory = None,
    temp_dir: o.TempDir = None,
    format: o.Format = "table",
) -> None:
    """Make a smaller model from a larger one."""
    thresholds = o.whole_numbers(counts, "--counts")
    with lmstore.open(db) as store:
        with progress_bar():
            store.prune(name, **o.keywords(store.prune, locals(), counts=thresholds))
        _show_model(store, name, format)


def compare(
    files: o.Files,
    db: o.Db = o.STORE,
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only these of the store's models.")
    ] = None,
    other: Annotated[
        list[str] | None,
        Option(
            metavar="STORE",
            help="Also another store's models, or a neural model: hf:NAME or its folder.",
        ),
    ] = None,
    orders: Annotated[
        str | None, Option(metavar="1,2,3", help="Rate each model's method at these orders.")
    ] = None,
    task: Annotated[
        Literal["perplexity", "spell", "rescore", "fill"],
        Option(help="Rank by a task's own measure. FILE then holds its examples."),
    ] = "perplexity",
    adapt: o.Adapt = False,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    prose: o.Prose = False,
    format: o.Format = "table",
) -> None:
    """Compare models on a text, best first."""
    parsed = {"models": model, "others": other or (), "orders": o.whole_numbers(orders, "--orders")}
    with lmstore.open(db) as store, progress_bar():
        result = store.compare(files, **o.keywords(store.compare, locals(), **parsed))
    show(result, format)
