"""The list of commands, and the one place that turns errors into messages and exit codes."""

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from lmstore.cli import building, inspecting, modelling, scoring, tasks, viewing
from lmstore.errors import LmstoreError, UsageError

app = typer.Typer(
    help="N-gram language models in a DuckDB file.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    building.ingest,
    scoring.query,
    scoring.score,
    scoring.perplexity,
    inspecting.info,
    inspecting.sql,
    inspecting.index,
    inspecting.check,
    modelling.fit,
    modelling.drop,
    modelling.compare,
    modelling.prune,
    building.import_,
    inspecting.export,
    building.merge,
    building.mix,
    tasks.next_,
    tasks.generate,
    tasks.fill,
    tasks.spell,
    tasks.rescore,
    tasks.filter_,
    viewing.plot,
    viewing.serve,
):
    app.command(command.__name__.rstrip("_"))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lmstore {version('lmstore')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None: ...


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lmstore").setLevel(logging.INFO)
    # Stop as for Ctrl-C, so that a write clears up after itself.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Collecting garbage among the libraries' objects, at start and exit, is a sixth of a query.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    run(sys.argv[1:])


def run(arguments: list[str]) -> None:
    try:
        app(arguments, prog_name="lmstore")
    except LmstoreError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except Exception as error:
        if os.environ.get("LMSTORE_DEBUG"):
            raise
        if "Query interrupted" in str(error):  # how DuckDB reports Ctrl-C
            sys.exit(130)
        _fail(f"{type(error).__name__}: {error} (LMSTORE_DEBUG=1 shows where)", 1)


def _fail(message: str, code: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(code)
