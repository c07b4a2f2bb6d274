"""Read n-best lists: JSON Lines, Moses format, or a table with a row per hypothesis."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from lmstore.errors import InputError
from lmstore.io.files import display_name, read_lines, read_text_blocks
from lmstore.io.tables import read_json_lines, read_records, table_format
from lmstore.settings import PathLike


@dataclass
class NbestList:
    id: Any
    texts: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    reference: str | None = None

    def add(self, text: Any, score: Any, where: str) -> None:
        try:
            number = float(score)
        except (TypeError, ValueError):
            number = math.nan
        if not isinstance(text, str) or not math.isfinite(number):
            raise InputError(
                f"{where}: list {self.id!r} has the text {text!r:.60} with the score {score!r:.30}. "
                "Each hypothesis needs a text and a finite score, higher for better."
            )
        self.texts.append(text)
        self.scores.append(number)


@dataclass(frozen=True)
class Nbest:
    lists: list[NbestList]
    is_moses: bool = False

    @property
    def has_references(self) -> bool:
        return any(one.reference is not None for one in self.lists)


def read_nbest(source: Any, references: PathLike | Iterable[str] | None, encoding: str) -> Nbest:
    name, is_moses = "The n-best lists", False
    if isinstance(source, str | os.PathLike):
        name = display_name(path := Path(source))
        if table_format(path) in (None, "jsonl"):
            blocks = read_text_blocks(path, encoding, 2**21)
            first = next(blocks, "")
            is_moses = "|||" in first and not first.lstrip().startswith("{")
            blocks = chain([first], blocks)
            source = (row for _, rows in read_json_lines(blocks, name) for row in rows)
    records = read_records(source, encoding, "text")
    lists = _from_moses(blocks, name) if is_moses else _from_records(records, name)
    if not lists:
        raise InputError(f"{name}: there are no hypotheses.")
    if references is not None:
        _attach(lists, references, encoding, is_moses)
    return Nbest(lists, is_moses)


def _from_records(records: Iterable[Mapping[str, Any]], name: str) -> list[NbestList]:
    """A record is a whole list, with `hyps`, or one hypothesis, with the `id` of its list."""
    lists: dict[Any, NbestList] = {}
    for number, row in enumerate(records):
        if "hyps" not in row and not {"id", "text", "score"} <= row.keys():
            raise InputError(
                f"{name}: row {number + 1} has {', '.join(row) or 'nothing'}. It needs hyps (a list of "
                "objects with text and score), or id, text and score."
            )
        key = number if "hyps" in row else str(row["id"])
        one = lists.setdefault(key, NbestList(row.get("id", number)))
        reference = row.get("ref", row.get("reference"))
        one.reference = reference if isinstance(reference, str) and reference else one.reference
        hypotheses = row.get("hyps", [row])
        for hypothesis in hypotheses if isinstance(hypotheses, Iterable) else [hypotheses]:
            fields = hypothesis if isinstance(hypothesis, Mapping) else {"text": hypothesis}
            one.add(fields.get("text"), fields.get("score"), name)
        if not one.texts:  # the system heard nothing
            one.add("", 0, name)
    return list(lists.values())


def _from_moses(blocks: Iterator[str], name: str) -> list[NbestList]:
    lists: dict[int, NbestList] = {}
    lines = (line for block in blocks for line in block.removesuffix("\n").split("\n"))
    for number, line in enumerate(lines, 1):
        fields = [part.strip() for part in line.split("|||")]
        if any(fields):
            if len(fields) < 4 or not fields[0].isdecimal():
                raise InputError(
                    f"{name}, line {number:,}: {line[:60]!r} is not `number ||| text ||| features ||| score`."
                )
            one = lists.setdefault(int(fields[0]), NbestList(int(fields[0])))
            one.add(fields[1], fields[3], f"{name}, line {number:,}")
    return list(lists.values())


def _attach(
    lists: list[NbestList], references: PathLike | Iterable[str], encoding: str, by_id: bool
) -> None:
    """A reference a line. A Moses id is the number of its line, from 0."""
    is_file = isinstance(references, str | os.PathLike)
    lines = list(read_lines(Path(references), encoding) if is_file else references)  # type: ignore[arg-type]
    needed = max(one.id for one in lists) + 1 if by_id else len(lists)
    if len(lines) < needed or (not by_id and any(map(str.strip, lines[needed:]))):
        raise InputError(
            f"There are {len(lines):,} references for {needed:,} lists. Give one a line, in order."
        )
    for position, one in enumerate(lists):
        one.reference = lines[one.id if by_id else position]
