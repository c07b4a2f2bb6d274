"""Finding text files and reading them in blocks of whole lines."""

import lzma
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, TextIO

from xopen import xopen

from lmstore.errors import InputError, UsageError
from lmstore.limits import MAX_LINE_CHARACTERS
from lmstore.progress import report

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


def read_blocks(path: Path, encoding: str, size: int) -> Iterator[str]:
    """The file's text in blocks of about `size` characters that end with a line."""
    name, lines_read = display_name(path), 0
    with open_text(path, encoding) as (text, raw):
        total = os.fstat(raw.fileno()).st_size if raw.seekable() and path != STDIN else None
        while block := text.read(size):
            if not block.endswith("\n"):
                rest = text.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS:
                    line = lines_read + block.count("\n") + 1
                    raise InputError(
                        f"{name}, line {line:,}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                        "characters. Is it text? Break it into lines."
                    )
                block += rest
            _check_decoded(block, name, lines_read, encoding)
            yield block if lines_read else block.removeprefix("\ufeff")
            lines_read += block.count("\n")
            report(f"Reading {path.name}", raw.tell() if total else lines_read, total)


def _check_decoded(block: str, name: str, lines_before: int, encoding: str) -> None:
    try:
        if not block.isascii():
            block.encode()
    except UnicodeEncodeError as error:
        line = lines_before + block.count("\n", 0, error.start) + 1
        byte = ord(block[error.start]) & 0xFF
        raise InputError(
            f"{name}, line {line:,}: byte 0x{byte:02x} is not valid {encoding}. If the file is "
            "text, give its encoding with --encoding, such as cp1252, latin-1 or utf-16."
        ) from None


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    for block in read_blocks(path, encoding, 2**20):
        yield from block.removesuffix("\n").split("\n")


def is_compressed(path: Path) -> bool:
    with path.open("rb") as raw, xopen(raw, "rb", threads=0) as content:
        return content is not raw
