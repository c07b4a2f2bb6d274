"""Keep a stream of objects in a temporary file, to go through it again."""

import os
import pickle
from collections.abc import Iterable, Iterator
from typing import IO, Any


def write_spool(file: IO[bytes], items: Iterable[Any]) -> None:
    for item in items:
        pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)


def read_spool(file: IO[bytes]) -> Iterator[Any]:
    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)
