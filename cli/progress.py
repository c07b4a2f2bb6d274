"""A progress bar on standard error, if that is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lmstore.runtime.progress import watch_progress

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(streams_results: bool = False) -> Iterator[None]:
    """No bar is drawn for short work, or between results that stream to the same terminal."""
    if not sys.stderr.isatty() or (streams_results and sys.stdout.isatty()):
        yield
        return
    started = time.monotonic()
    bars: list[Any] = []
    with ExitStack() as stack:

        def advance(stage: str, done: int, total: int | None) -> None:
            if not bars and time.monotonic() - started > _QUIET_SECONDS:
                bars.append(stack.enter_context(_new_bar()))
            for bar in bars:
                bar.update(bar.task_ids[0], description=stage, completed=done, total=total)

        with watch_progress(advance):
            yield


def _new_bar() -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None)
    return bar
