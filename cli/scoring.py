"""Commands that ask a model for probabilities."""

from typing import Annotated

from typer import Argument, Option

import lmstore
from lmstore.cli import options as o
from lmstore.cli.printing import cell_text, show, show_batches
from lmstore.cli.progress import progress_bar

_TABLE_ROWS = 20


def query(
    text: Annotated[
        str,
        Argument(
            metavar="QUERY",
            help='"p(word | history)", "p(some words)", "p(* | history)" or "count(some words)". '
            "Write the words | and * as \\| and \\*.",
        ),
    ],
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    lookup: o.Lookup = "auto",
    explain: Annotated[
        bool, Option("--explain", help="Show how the probability is derived.")
    ] = False,
    limit: Annotated[
        int | None,
        Option(min=1, help="The most words to list for *. By default 20 in a table, else all."),
    ] = None,
    format: o.Format = "table",
) -> None:
    """Look up a probability or a count."""
    with lmstore.open(db) as store:
        lm = store.model(model, lookup=lookup)
        if not explain:
            show(lm.query(text, limit or (_TABLE_ROWS if format == "table" else None)), format)
        elif format == "table":
            print(*map(cell_text, lm.explain(text).lines()), sep="\n")
        else:
            show(lm.explain(text).as_rows(), format)


def bigrams(
    words: Annotated[str, Argument(help="The words that label the rows and the columns.")],
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    lookup: o.Lookup = "auto",
    counts: Annotated[bool, Option("--counts", help="Show counts, not probabilities.")] = False,
    format: o.Format = "table",
) -> None:
    """Print the table of bigram probabilities for some words."""
    with lmstore.open(db) as store:
        show(store.model(model, lookup=lookup).bigrams_rows(words, counts=counts), format)


def score(
    files: o.Files,
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    lookup: o.Lookup = "auto",
    tokens: Annotated[bool, Option("--tokens", help="A row per token, not per line.")] = False,
    signals: Annotated[
        bool, Option("--signals", help="Add bits_per_byte, oov_rate and repetition.")
    ] = False,
    output: o.TableOutput = None,
    adapt: o.Adapt = False,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    prose: o.Prose = False,
    format: o.Format = "table",
) -> None:
    """Score each line, or each row of a table."""
    with lmstore.open(db) as store, progress_bar(streams_results=True):
        lm = store.model(model, lookup=lookup)
        if output:
            lm.write_scores(files, output, **o.keywords(lm.write_scores, locals()))
        else:
            show_batches(lm.score_batches(files, **o.keywords(lm.score_batches, locals())), format)


def perplexity(
    files: o.Files,
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    lookup: o.Lookup = "auto",
    adapt: o.Adapt = False,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    prose: o.Prose = False,
    format: o.Format = "table",
) -> None:
    """Measure the perplexity of a text."""
    with lmstore.open(db) as store, progress_bar():
        lm = store.model(model, lookup=lookup)
        result = lm.perplexity(files, adapt=adapt, column=column, encoding=encoding, prose=prose)
    show(result, format)


def surprisal(
    files: o.Files,
    db: o.Db = o.STORE,
    model: o.ModelName = None,
    lookup: o.Lookup = "auto",
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="For a table with a row per word or region: the column that identifies the sentence.",
        ),
    ] = None,
    entropy: Annotated[
        bool, Option("--entropy", help="Add the entropy of the prediction before each word.")
    ] = False,
    output: o.TableOutput = None,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    format: o.Format = "table",
) -> None:
    """Give the surprisal of each word or region, in bits."""
    with lmstore.open(db) as store, progress_bar():
        lm = store.model(model, lookup=lookup)
        given = o.keywords(lm.surprisal, locals(), by=by or ())
        if output:
            lm.write_surprisal(files, output, **given)
            return
        frame = lm.surprisal(files, **given)
    show(frame, format)
