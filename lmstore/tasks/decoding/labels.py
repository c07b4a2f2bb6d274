"""A recognizer's labels: what each column of its output spells."""

import json
import logging
import os
import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias
from unicodedata import east_asian_width

from lmstore.errors import InputError, UsageError
from lmstore.io.files import read_lines
from lmstore.runtime.arrays import Array
from lmstore.settings import PathLike

log = logging.getLogger("lmstore")

LabelSource: TypeAlias = PathLike | Mapping[str, int] | Iterable[str]

# As wav2vec2, ESPnet, NeMo's exports and pyctcdecode write them. Case does not count.
_BLANKS = ("<pad>", "[pad]", "<blank>", "<blk>", "")
# The first of these that is among the labels: NeMo's, ESPnet's, SentencePiece's, wav2vec2's.
_SEPARATORS = (" ", "<space>", "▁", "|")
_MARKER = re.compile(r"<.+>|\[.+\]")
_BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")
_NUMBERED = re.compile(r"(.+)[ \t](\d+)")


class Labels:
    """`spellings` has a text for each column, with a space where a word ends or begins.

    The blank spells nothing. Nor do markers such as `<unk>`, so they act just as the blank does.
    """

    def __init__(self, source: LabelSource, blank: str | None, separator: str | None) -> None:
        names = _read(Path(source)) if isinstance(source, str | os.PathLike) else _ordered(source)
        for option, name in (("blank", blank), ("separator", separator)):
            if name is not None and name not in names:
                raise UsageError(f"The {option} {name!r} is not among the labels {names!r:.80}.")
        if blank is None:
            blank = next((name for name in names if name.lower() in _BLANKS), None)
        self._count, self._lists_blank = len(names), blank is not None
        if blank is None:  # NeMo leaves it out, and gives it the last column
            names, blank = [*names, ""], ""
        self.spellings = _spellings(names, blank, separator)
        # A tokenizer may end in markers that the recognizer has no column for.
        self._fewest = 1 + max(names.index(blank), *(i for i, s in enumerate(self.spellings) if s))
        self.characters = "".join(sorted({*"".join(self.spellings)} - {" "}))
        self.has_upper = any(map(str.isupper, self.characters))
        self.has_lower = any(map(str.islower, self.characters))

    def check_columns(self, shape: tuple[int, ...], name: str) -> None:
        if self._fewest <= shape[1] <= len(self.spellings):
            return
        remedy = "Give the labels of the recognizer that made it."
        if not self._lists_blank and shape[1] == self._count:
            remedy = "None is a known name of the blank, so name it with --blank."
        elif shape[1] == self._count + 1:
            remedy += " If its last column is the blank, end them with <blk>."
        elif shape[0] == len(self.spellings):
            remedy = "Transpose it, so that a row is a frame."
        listed = f"{self._count} labels" + ("" if self._lists_blank else " and a blank")
        raise InputError(f"{name} has {shape[1]} columns, but there are {listed}. {remedy}")

    def greedy_text(self, frames: Array) -> str:
        """What the best label of each frame spells."""
        labels = (label for label, _ in groupby(frames.argmax(axis=1).tolist()))
        return " ".join("".join(map(self.spellings.__getitem__, labels)).split())

    def in_their_case(self, text: str) -> str:
        if self.has_upper == self.has_lower:
            return text
        return text.upper() if self.has_upper else text.lower()


def _spellings(names: list[str], blank: str, separator: str | None) -> list[str]:
    starts = sum(name.startswith("▁") and len(name) > 1 for name in names)
    continues = sum(name.startswith("##") and len(name) > 2 for name in names)
    if separator is None:
        known = _SEPARATORS[:-1] if starts or continues else _SEPARATORS
        separator = next((name for name in known if name in names), None)

    def spelling(name: str) -> str:
        if name == separator:
            return " "
        if _BYTE_PIECE.fullmatch(name):
            raise InputError(f"The label {name} is a byte. Labels must be whole characters.")
        if name in (blank, "") or _MARKER.fullmatch(name):
            return ""
        if len(name.split()) > 1:
            raise InputError(f"The label {name!r:.40} holds white space. Give one label a line.")
        if continues > starts:
            name = name[2:] if name.startswith("##") and len(name) > 2 else " " + name
        return re.sub(r"[▁\s]", " ", name)

    spellings = list(map(spelling, names))
    if not "".join(spellings).strip():
        raise InputError(f"The labels {names!r:.80} spell nothing. Give those of the recognizer.")
    # Chinese and Japanese, whose characters are wide, have no spaces.
    if not any(c == " " or east_asian_width(c) == "W" for c in "".join(spellings)):
        log.warning("No label separates words. If one should, name it with --separator.")
    return spellings


def _read(path: Path) -> list[str]:
    if path.suffix.lower() != ".json":
        # A line of white space alone is the space, and an empty one the blank.
        lines = [line.rstrip() or line[:1] for line in read_lines(path, "utf-8")]
        while lines and not lines[-1]:
            lines.pop()
        numbered = [_NUMBERED.fullmatch(line) for line in lines if line]
        if numbered and all(numbered):
            return _ordered({match[1]: int(match[2]) for match in numbered if match})
        return lines
    labels = _parsed(path)
    # Hugging Face keeps the markers that a tokenizer was given later in a file of their own.
    if isinstance(labels, dict) and (added := path.with_name("added_tokens.json")).exists():
        labels |= _parsed(added)
    return _ordered(labels)


def _parsed(path: Path) -> Any:
    try:
        return json.loads("\n".join(read_lines(path, "utf-8")))
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}. Give the model's vocab.json.") from None


def _ordered(labels: Any) -> list[str]:
    if isinstance(labels, Mapping):
        columns = {i: name for name, i in labels.items() if isinstance(i, Integral)}
        if set(columns) != set(range(len(labels))):
            raise InputError(
                f"The labels {labels!r:.80} must map each name to its column, from 0 with no gaps. "
                "If they are listed by language, give one language's."
            )
        labels = [name for _, name in sorted(columns.items())]
    names = list(labels) if isinstance(labels, Iterable) else [labels]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"The labels must be strings, in their columns' order, not {names!r:.80}.")
    return names
