"""Commands that make a store."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import lmstore
from lmstore.cli import options as o
from lmstore.cli.printing import show
from lmstore.cli.progress import progress_bar
from lmstore.results import Rows

TokenizerName = Literal["words", "whitespace", "chars"]
KeepCase = Annotated[
    bool, Option("--keep-case", help="With the words tokenizer, do not lower-case.")
]


def ingest(
    files: o.Files,
    db: o.Db = o.STORE,
    order: Annotated[int | None, Option(help="The longest n-grams, 1 to 20. By default 5.")] = None,
    tokenizer: Annotated[TokenizerName | None, Option(help="By default words.")] = None,
    keep_case: KeepCase = False,
    prose: o.Prose = False,
    smoothing: o.Smoothing = None,
    param: o.Param = None,
    min_count: Annotated[int | None, Option(help="Count rarer words as <unk>.")] = None,
    max_vocab: Annotated[int | None, Option(help="Keep this many of the commonest words.")] = None,
    vocab: Annotated[Path | None, Option(help="Keep just the words that this file lists.")] = None,
    column: o.Column = None,
    encoding: o.Encoding = "utf-8",
    memory: o.Memory = None,
    temp_dir: o.TempDir = None,
    append: Annotated[
        bool, Option("--append", help="Add to the store, and refit its models.")
    ] = False,
    replace: o.Replace = False,
    force: o.Force = False,
    index: Annotated[bool, Option("--index", help="Build the lookup index too.")] = False,
    format: o.Format = "table",
) -> None:
    """Count a corpus and fit a model to it."""
    _build_and_summarize(
        lambda: lmstore.ingest(
            files,
            db,
            order=order,
            tokenizer=tokenizer,
            keep_case=keep_case,
            prose=prose,
            smoothing=smoothing,
            param=o.parameters(param),
            min_count=min_count,
            max_vocab=max_vocab,
            vocab=vocab,
            column=column,
            encoding=encoding,
            memory=memory,
            temp_dir=temp_dir,
            append=append,
            replace=replace,
            force=force,
            index=index,
        ),
        format,
    )


def _build_and_summarize(build: Callable[[], lmstore.Store], format: o.FormatName) -> None:
    started = time.monotonic()
    with progress_bar(), build() as store:
        info = store.info()
    summary = {
        "order": info.order,
        "sentences": info.sentences,
        "tokens": info.tokens,
        "vocabulary": info.vocabulary,
        "ngrams": info.ngrams,
        "bytes": info.bytes,
        "seconds": round(time.monotonic() - started, 1),
    }
    show(Rows(list(summary), [tuple(summary.values())]), format)
