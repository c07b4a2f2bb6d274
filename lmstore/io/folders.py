"""The files that a pattern or a folder stands for."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from lmstore.errors import InputError
from lmstore.io.tables import table_format

log = logging.getLogger("lmstore")

_WILDCARD = re.compile(r"[*?[]")
_SIDECARS = ("", ".index", ".lock", ".tmp", ".wal", ".writing")
_STORE = re.compile(rf".*\.duckdb({'|'.join(map(re.escape, _SIDECARS))})")
# What Hadoop, Spark and Delta Lake put beside their shards: `_SUCCESS`, `_delta_log/`.
_MARKER = re.compile(r"_[^.]*")
# What comes with a published data set.
_COMPANION = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|citation)(\.(md|txt|rst|cff))?"
    r"|(dataset_infos?|state|manifest)\.json|(md5|sha\d+|check)sums?(\.txt)?"
    r"|.*\.(crc|md5|sha\d+|py|ya?ml)",
    re.IGNORECASE,
)


def expand_patterns(paths: Iterable[Path]) -> Iterator[Path]:
    """A pattern that names no file becomes its matches, as in a Unix shell. `**` is any depth."""
    for path in paths:
        if os.path.lexists(path) or not _WILDCARD.search(str(path)):
            yield path
            continue
        root = fixed_folder(path)
        pattern = str(path.relative_to(root))
        matches = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
        # `**` matches a folder and its files, which must not be read twice.
        matches = [match for match in matches if "**" not in pattern or not match.is_dir()]
        if not matches:
            raise InputError(f"No file matches {str(path)[:200]!r}. Check the pattern.")
        yield from sorted(matches)


def fixed_folder(path: Path) -> Path:
    """The folder itself, that of a file, or that in which a pattern starts."""
    return next((folder for folder in (path, *path.parents) if os.path.isdir(folder)), Path())  # noqa: PTH112


def files_in(folder: Path, store: Path | None) -> list[Path]:
    """The visible files, less stores, the given store's sidecars, and the companions of shards."""
    own = {Path(f"{store.resolve()}{suffix}") for suffix in _SIDECARS} if store else set()
    left_out: list[Path] = []
    files = list(_walk(folder, own, {folder.resolve()}, left_out))
    if any(table_format(file) and not _COMPANION.fullmatch(file.name) for file in files):
        left_out += [file for file in files if _COMPANION.fullmatch(file.name)]
        files = [file for file in files if not _COMPANION.fullmatch(file.name)]
        if texts := [file for file in files if not table_format(file)]:
            log.warning(
                "Beside its tables, %s has files that are read as text: %s. A pattern such as "
                "%r takes only some files.",
                folder,
                _some_of(texts, folder),
                str(folder / f"*{next(filter(table_format, files)).suffix}"),
            )
    if left_out:
        log.warning(
            "Left out of %s: %s. To read such a file, name it.", folder, _some_of(left_out, folder)
        )
    if not files:
        raise InputError(f"The folder {folder} holds no files to read.")
    return files


def _walk(folder: Path, own: set[Path], seen: set[Path], left_out: list[Path]) -> Iterator[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    for path in paths:
        real = Path(os.path.realpath(path))
        if path.name.startswith(".") or _STORE.fullmatch(path.name) or real in own:
            continue
        if _MARKER.fullmatch(path.name) or real in seen:  # a link to a folder that has been read
            left_out.append(path)
        elif path.is_dir():
            seen.add(real)
            yield from _walk(path, own, seen, left_out)
        else:
            yield path


def _some_of(paths: list[Path], folder: Path) -> str:
    names = ", ".join(str(path.relative_to(folder)) for path in paths[:8])
    return names if len(paths) <= 8 else f"{names} and {len(paths) - 8:,} more"
