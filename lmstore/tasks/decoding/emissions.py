"""A recognizer's output: reading it from files, and checking it."""

import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lmstore.errors import InputError
from lmstore.runtime.arrays import Array
from lmstore.tasks.decoding.labels import Labels

Key = TypeVar("Key")

_SUFFIXES = (".npy", ".npz")
_VALUES_PER_BATCH = 2**17


def checked_frames(matrix: Any, labels: Labels, name: str = "The matrix") -> Array:
    """The matrix as the search takes it: in 32 bits, row after row."""
    try:
        frames = np.require(np.asarray(matrix), np.float32, ["C", "A"])
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if frames.ndim in (1, 2) and not len(frames):
        return np.empty((0, len(labels.spellings)), np.float32)
    if frames.ndim != 2:
        raise InputError(
            f"{name} has the shape {frames.shape}. It must be frames × labels, for one utterance."
        )
    labels.check_columns(frames.shape, name)
    lowest, highest = frames.min(), frames.max()
    if not (np.isfinite(highest) and lowest > -np.inf):
        bad = np.flatnonzero(~np.isfinite(frames.max(axis=1)))
        if len(bad):
            raise InputError(
                f"{name} has {frames[bad[0]].max()} as the top value of frame {bad[0]}. "
                "If the recognizer ran in 16 bits, it may have overflowed: run it in 32."
            )
    if lowest >= 0 and highest <= 1 and np.allclose(frames.sum(axis=1), 1, atol=0.02):
        raise InputError(f"{name} holds probabilities. Give their logarithms, or the logits.")
    return frames


def log_normalizer(frames: Array) -> float:
    """What turns a score that is relative to each frame's best label into a log probability."""
    shares = np.exp(frames - frames.max(axis=1, keepdims=True))
    return -float(np.log(shares.sum(axis=1, dtype=np.float64)).sum())


def batches_of(utterances: Iterable[tuple[Key, Any]]) -> Iterator[list[tuple[Key, Any]]]:
    """One utterance is too little work to hand to a thread."""
    batch, values = [], 0
    for key, matrix in utterances:
        batch.append((key, matrix))
        values += math.prod(getattr(matrix, "shape", [_VALUES_PER_BATCH]))
        if values >= _VALUES_PER_BATCH:
            yield batch
            batch, values = [], 0
    if batch:
        yield batch


def read_emissions(source: Any) -> Iterator[tuple[str, Any]]:
    """Each utterance's id and matrix, from files, a mapping, one matrix, or several."""
    if isinstance(source, str | os.PathLike):
        return _read_files(Path(source))
    if isinstance(source, Mapping):
        return ((str(key), matrix) for key, matrix in source.items())
    matrices = [source] if getattr(source, "ndim", None) == 2 else source
    return ((str(number), matrix) for number, matrix in enumerate(matrices))


def _read_files(path: Path) -> Iterator[tuple[str, Array]]:
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in _SUFFIXES)
        if not files:
            raise InputError(f"The folder {path} holds no .npy or .npz file.")
    origins: dict[str, Path] = {}
    for file in files:
        for key, matrix in _read_file(file):
            if origins.setdefault(key, file) != file:
                raise InputError(f"Both {origins[key]} and {file} hold {key!r}. Rename one.")
            yield key, matrix


def _read_file(path: Path) -> Iterator[tuple[str, Array]]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            yield from [(path.stem, loaded)] if isinstance(loaded, np.ndarray) else loaded.items()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or is not a NumPy file of numbers. Write it with "
            "numpy.savez(file, **{id: matrix}), or with numpy.save for one matrix."
        ) from None
