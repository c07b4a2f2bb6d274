"""Commands that search the kept text."""

from typing import Annotated

from typer import Argument, Option

import lmstore
from lmstore.cli import options as o
from lmstore.cli.printing import right_aligned, show, show_batches
from lmstore.cli.progress import progress_bar

Where = Annotated[
    str | None, Option(metavar="SQL", help="Only documents whose columns meet this condition.")
]
Limit = Annotated[int, Option(min=1, help="The most rows to list.")]
IgnorePunctuation = Annotated[
    bool,
    Option("--ignore-punctuation", help="Ignore punctuation, case and line breaks."),
]


def search(
    pattern: Annotated[str, Argument(help="Some words, with * for any one token.")],
    db: o.Db = o.STORE,
    limit: Limit = 20,
    context: Annotated[int, Option(min=0, help="How many tokens to show on each side.")] = 6,
    where: Where = None,
    by: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="List the frequency for each value of this column of documents."
        ),
    ] = None,
    top: Annotated[
        bool, Option("--top", help="List the distinct matches, commonest first.")
    ] = False,
    ignore_punctuation: IgnorePunctuation = False,
    format: o.Format = "table",
) -> None:
    """Find a pattern in the kept text."""
    with lmstore.open(db) as store, progress_bar():
        rows = store.search_rows(pattern, **o.keywords(store.search, locals()))
    is_concordance = format == "table" and by is None and not top
    show(right_aligned(rows, "left") if is_concordance else rows, format)


def collocates(
    word: Annotated[str, Argument(help="A word, or a pattern as for search.")],
    db: o.Db = o.STORE,
    window: Annotated[int, Option(min=1, help="How many tokens on each side are near.")] = 5,
    where: Where = None,
    limit: Limit = 20,
    ignore_punctuation: IgnorePunctuation = False,
    format: o.Format = "table",
) -> None:
    """List the words that occur near a word in the kept text."""
    with lmstore.open(db) as store, progress_bar():
        rows = store.collocates_rows(word, **o.keywords(store.collocates, locals()))
    show(rows, format)


def overlap(
    files: o.Files,
    db: o.Db = o.STORE,
    n: Annotated[
        int,
        Option(
            "--n",
            "-n",
            min=1,
            help="The column covered counts shared runs of at least this many words.",
        ),
    ] = 13,
    output: o.TableOutput = None,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    prose: o.Prose = False,
    format: o.Format = "table",
) -> None:
    """Find the runs of words that texts share with the kept text."""
    with lmstore.open(db) as store, progress_bar(streams_results=True):
        given = o.keywords(store.overlap, locals())
        if output:
            store.write_overlap(files, output, **given)
        else:
            show_batches(store.overlap_batches(files, **given), format)
