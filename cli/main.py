"""The list of commands, and the one place that turns errors into messages and exit codes."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from typing import Annotated

import typer

from lmstore.cli import (
    building,
    decoding,
    filtering,
    inspecting,
    modelling,
    scoring,
    searching,
    tasks,
    viewing,
)
from lmstore.errors import LmstoreError, UsageError

_COMMANDS = (
    building.ingest,
    scoring.query,
    scoring.bigrams,
    scoring.score,
    scoring.perplexity,
    scoring.surprisal,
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
    decoding.decode,
    filtering.filter_,
    searching.search,
    searching.collocates,
    searching.overlap,
    viewing.plot,
    viewing.serve,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lmstore {version('lmstore')}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None: ...


def make_app(wanted: str | None = None) -> typer.Typer:
    """Typer inspects every command that it has, so a known one comes alone."""
    app = typer.Typer(
        help="N-gram language models in a DuckDB file.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands = {command.__name__.rstrip("_"): command for command in _COMMANDS}
    for name in [wanted] if wanted in commands else commands:
        app.command(name)(commands[name])
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lmstore").setLevel(logging.INFO)
    # Stop as for Ctrl-C, so that a write clears up after itself.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _repeat_interrupt
    # Collecting garbage among the libraries' objects, at start and exit, is a sixth of a query.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # NumPy's and SciPy's idle threads would spin for a tenth of a second each.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    run(sys.argv[1:])


def _repeat_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python discards an interrupt that lands in a finalizer or in a library's callback."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.001, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(unraisable)


def run(arguments: list[str]) -> None:
    try:
        make_app(*arguments[:1])(arguments, prog_name="lmstore")
    except SystemExit as stop:
        # Typer exits with 1 when the output's reader has gone. A shell reports 141 for `cat`.
        if isinstance(stop.__context__, BrokenPipeError):
            sys.exit(141)
        raise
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
