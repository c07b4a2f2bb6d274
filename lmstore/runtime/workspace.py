"""Large working arrays: in memory while the budget lasts, then in temporary files."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import psutil
from numpy.typing import DTypeLike

from lmstore.runtime.arrays import Array
from lmstore.runtime.budget import Budget
from lmstore.runtime.progress import report
from lmstore.runtime.threads import ordered_map

T = TypeVar("T")
R = TypeVar("R")

_ALWAYS_IN_MEMORY = 2**16


def allocate(file: IO[bytes], size: int) -> None:
    """Grow a file that is to be mapped. A full disk is then an error now, not a SIGBUS later."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    else:
        file.truncate(size)


class Workspace:
    """The memory, threads and scratch folder of one job."""

    def __init__(self, budget: Budget, folder: Path) -> None:
        self.budget = budget
        self.folder = folder
        self._unclaimed = budget.array_bytes
        self._mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def zeros(self, length: int, dtype: DTypeLike) -> Array:
        size = length * np.dtype(dtype).itemsize
        if size <= max(self._unclaimed, _ALWAYS_IN_MEMORY):
            return self._claim(np.zeros(length, dtype))
        with tempfile.TemporaryFile(dir=self.folder) as file:
            allocate(file, size)
            return self.map_file(file, dtype)

    def column(self, capacity: int | None, dtype: DTypeLike) -> "Column":
        """An array to be filled by appending, to at most `capacity` values if that is known."""
        if capacity is None or capacity * np.dtype(dtype).itemsize > self._unclaimed:
            return Column(self, np.empty(_ALWAYS_IN_MEMORY, dtype))
        # Pages that are never written cost nothing.
        return Column(self, self._claim(np.empty(capacity, dtype)))

    def map(self, stage: str, function: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
        """Run the function over the blocks on threads, reporting progress."""
        for done, result in enumerate(ordered_map(function, blocks, self.budget.threads), 1):
            yield result
            report(stage, done, len(blocks))
            self.release_pages()

    def run(self, stage: str, function: Callable[[T], object], blocks: Sequence[T]) -> None:
        for _ in self.map(stage, function, blocks):
            pass

    def release_pages(self) -> None:
        """Hand the mapped files' pages back to the system if the process is near its budget."""
        if not self._mappings or not hasattr(mmap, "MADV_DONTNEED"):
            return
        if psutil.Process().memory_info().rss > self.budget.resident_bytes:
            for mapping in list(self._mappings):
                mapping.madvise(mmap.MADV_DONTNEED)

    def adopt(self, mapping: mmap.mmap) -> None:
        """Release the pages of this mapping too, when it comes to that."""
        self._mappings.add(mapping)
        self.release_pages()

    def map_file(self, file: IO[bytes], dtype: DTypeLike) -> Array:
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0)
        self._mappings.add(mapping)
        return np.frombuffer(mapping, dtype)

    def _claim(self, array: Array) -> Array:
        self._unclaimed -= array.nbytes
        weakref.finalize(array, self._give_back, array.nbytes)
        return array

    def _give_back(self, size: int) -> None:
        self._unclaimed += size


class Column:
    """An array that grows at its end, and moves to a file when it outgrows its buffer."""

    def __init__(self, workspace: Workspace, buffer: Array) -> None:
        self._workspace = workspace
        self._buffer = buffer
        self._file: IO[bytes] | None = None
        self.length = 0

    def append(self, values: Array | Sequence[Any]) -> None:
        end = self.length + len(values)
        if self._file is None and end > len(self._buffer):
            self._file = tempfile.TemporaryFile(dir=self._workspace.folder)  # noqa: SIM115
            self._file.write(self._buffer[: self.length].data)
        if self._file is None:
            self._buffer[self.length : end] = values
        else:
            self._file.write(np.ascontiguousarray(values, self._buffer.dtype).data)
        self.length = end

    def finish(self) -> Array:
        if self._file is None:
            return self._buffer[: self.length]
        with self._file:
            return self._workspace.map_file(self._file, self._buffer.dtype)
