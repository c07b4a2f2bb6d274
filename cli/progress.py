"""A progress bar on standard error, if that is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from lmstore.runtime.progress import watch_progress

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(streams_results: bool = False) -> Iterator[None]:
    """No bar is drawn for short work, or between results that stream to the same terminal."""
    started = time.monotonic()

    @cache
    def bar() -> Any:
        from rich import progress
        from rich.console import Console

        text = progress.TextColumn("{task.description}", markup=False)
        columns = text, progress.BarColumn(), progress.TaskProgressColumn()
        options: dict[str, Any] = {"transient": True, "redirect_stdout": False}
        shown = progress.Progress(*columns, console=Console(stderr=True), **options)
        shown.add_task("", total=None)
        return stack.enter_context(shown)

    def advance(stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - started > _QUIET_SECONDS:
            bar().update(bar().task_ids[0], description=stage, completed=done, total=total)

    with ExitStack() as stack:
        if sys.stderr.isatty() and not (streams_results and sys.stdout.isatty()):
            stack.enter_context(watch_progress(advance))
        yield
