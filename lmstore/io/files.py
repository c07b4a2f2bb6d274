"""Finding text files and reading them in blocks of whole lines."""

import lzma
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np
from xopen import xopen

from lmstore.errors import InputError, UsageError
from lmstore.runtime.progress import report
from lmstore.settings import MAX_LINE_CHARACTERS

STDIN = Path("-")


def display_name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def list_files(paths: Iterable[Path], store: Path | None = None) -> list[Path]:
    """The paths, with each folder replaced by its visible files, less the store and its kin."""
    files: list[Path] = []
    for path in paths:
        if path != STDIN and path.is_dir():
            found = list(_walk(path, store))
            if not found:
                raise InputError(f"The folder {path} holds no files to read.")
            files += found
        elif path == STDIN or os.path.exists(path):
            files.append(path)
        else:
            raise InputError(f"There is no file or folder {str(path)[:200]!r}. Check the path.")
    return files


def _walk(folder: Path, store: Path | None) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or ".duckdb" in path.suffixes:
            continue
        if store and store.resolve() in (path.resolve(), path.resolve().with_suffix("")):
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _walk(path, store)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[tuple[TextIO, BinaryIO]]:
    """The decompressed text, with line ends read as LF, and the file beneath it.

    Bytes that do not decode become lone surrogates, so that the reader can name their line.
    """
    try:
        "a".encode(encoding)
    except LookupError:
        raise UsageError(
            f"There is no encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16."
        ) from None
    name = display_name(path)
    try:
        with (
            nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as raw,
            xopen(raw, "rt", threads=0, encoding=encoding, errors="surrogateescape") as text,
        ):
            yield text, raw
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Check --encoding.") from None
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except Exception as error:
        if not _is_decompression_error(error):
            raise
        raise InputError(
            f"{name} is cut short or damaged ({error}). Copy or download it again."
        ) from None


def _is_decompression_error(error: Exception) -> bool:
    # xopen picks among several libraries, whose exceptions share no base class.
    library = type(error).__module__
    return isinstance(error, EOFError | OSError | zlib.error | lzma.LZMAError) or any(
        name in library for name in ("isal", "zlib", "zstd")
    )


class TextBlock(NamedTuple):
    """Whole lines of a file."""

    text: str
    utf8: bytes
    first_line: int


def read_blocks(path: Path, encoding: str, size: int) -> Iterator[TextBlock]:
    """The file in blocks of about `size` characters."""
    name, first_line = display_name(path), 1
    with open_text(path, encoding) as (file, raw):
        total = os.fstat(raw.fileno()).st_size if raw.seekable() and path != STDIN else None
        while text := file.read(size):
            if not text.endswith("\n"):
                rest = file.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS:
                    line = first_line + text.count("\n")
                    raise InputError(
                        f"{name}, line {line:,}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                        "characters. Is it text? Break it into lines."
                    )
                text += rest
            if first_line == 1:
                text = text.removeprefix("\ufeff")
            utf8 = _as_utf8(text, name, first_line, encoding)
            yield TextBlock(text, utf8, first_line)
            # Five times as fast as `count`.
            first_line += int(np.count_nonzero(np.frombuffer(utf8, np.uint8) == ord("\n")))
            report(f"Reading {path.name}", raw.tell() if total else first_line - 1, total)


def _as_utf8(text: str, name: str, first_line: int, encoding: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = first_line + text.count("\n", 0, error.start)
        byte = ord(text[error.start]) & 0xFF
        raise InputError(
            f"{name}, line {line:,}: byte 0x{byte:02x} is not valid {encoding}. If the file is "
            "text, give its encoding with --encoding, such as cp1252, latin-1 or utf-16."
        ) from None


def read_text_blocks(path: Path, encoding: str, size: int) -> Iterator[str]:
    return (block.text for block in read_blocks(path, encoding, size))


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    for text in read_text_blocks(path, encoding, 2**20):
        yield from text.removesuffix("\n").split("\n")


def is_compressed(path: Path) -> bool:
    with path.open("rb") as raw, xopen(raw, "rb", threads=0) as content:
        return content is not raw
