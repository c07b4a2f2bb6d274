"""Words and phrases to favour, matched as the text is spelled (Aho and Corasick's automaton).

A partial match gets a part of the bonus, so that it stays in the beam, and loses it if it fails.
"""

import logging
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from lmstore.errors import UsageError
from lmstore.io.files import read_lines
from lmstore.runtime.arrays import Array, Floats, string_parts, strings_of
from lmstore.runtime.compiling import at, helper, kernel
from lmstore.settings import PathLike
from lmstore.tasks.decoding.alphabet import TOKEN_END, Alphabet
from lmstore.tasks.decoding.letter_tree import NOWHERE, ROOT, follow, letter_tree
from lmstore.tasks.decoding.lexicon import Lexicon
from lmstore.tasks.decoding.weights import Weights

log = logging.getLogger("lmstore")

HotwordSource: TypeAlias = PathLike | Iterable[str]

# A listed word counts as at least this likely, and at least as likely as the model's rarest word.
_LOG10_FLOOR = -4.0


class HotwordArrays(NamedTuple):
    """By branch of a tree of the phrases, each with a space before and after every token."""

    branches: Array
    fallbacks: Array  # the branch of the longest proper suffix that has one
    earned: Floats  # the bonuses of the phrases that end here
    advanced: Floats  # the part of a bonus that is given ahead


class Hotwords:
    def __init__(self, source: HotwordSource, alphabet: Alphabet, lexicon: Lexicon) -> None:
        is_file = isinstance(source, str | os.PathLike)
        texts = list(read_lines(Path(source), "utf-8") if is_file else source)  # type: ignore[arg-type]
        if not all(isinstance(text, str) for text in texts):
            raise UsageError(f"Hot words must be strings, not {texts!r:.80}.")
        listed = sorted({tuple(tokens) for tokens in alphabet.tokens(texts) if tokens})
        spellable = set(alphabet.letters)
        phrases = [tokens for tokens in listed if spellable.issuperset("".join(tokens))]
        if lost := sorted({*listed} - {*phrases}):
            log.warning(
                "The labels cannot spell %d of the hot words, such as %r. Write them as they are said.",
                len(lost),
                " ".join(lost[0]),
            )
        self._patterns = strings_of(f" {' '.join(tokens)} " for tokens in phrases)
        self._owners = np.repeat(np.arange(len(phrases)), np.fromiter(map(len, phrases), int))
        self._log10_probs, self._is_unknown = lexicon.unigrams(strings_of(chain(*phrases)))
        self._log10_floor = max(_LOG10_FLOOR, lexicon.log10_probs.min())

    def __len__(self) -> int:
        return len(self._patterns)

    def arrays(self, weights: Weights) -> HotwordArrays:
        shortfalls = (
            weights.lm * (self._log10_floor - self._log10_probs) - weights.oov * self._is_unknown
        )
        bonuses = weights.hotword + np.bincount(self._owners, np.maximum(shortfalls, 0))
        inner_bytes = np.diff(string_parts(self._patterns)[1]) - 2
        branches = letter_tree(self._patterns, bonuses / inner_bytes)
        count = len(branches) - 1
        arrays = HotwordArrays(
            branches, np.zeros(count, np.int32), np.zeros(count), np.zeros(count)
        )
        _link(np.zeros(count, np.int32), bonuses, arrays)
        return arrays


@kernel
def _link(depths: Array, bonuses: Array, hotwords: HotwordArrays) -> None:
    """Fill in all but the branches, whose `best` is a bonus per byte. Shorter prefixes come first."""
    branches, fallbacks, earned, advanced = hotwords
    for parent in range(len(depths)):
        advanced[parent] = advanced[fallbacks[parent]]
        for child in range(branches[parent]["children"], branches[parent + 1]["children"]):
            branch, depths[child] = branches[child], depths[parent] + 1
            if parent != ROOT:
                advanced[parent] = max(
                    advanced[parent], float(branch["best"]) * (depths[parent] - 1)
                )
                fallbacks[child] = match(hotwords, fallbacks[parent], branch["byte"])
            earned[child] = earned[fallbacks[child]]
            if branch["string"] != NOWHERE:
                earned[child] += bonuses[branch["string"]]


@helper
def match(hotwords: HotwordArrays, branch: int, byte: int) -> int:
    """The branch of the longest prefix of a phrase that the text ends in, after one more byte."""
    while True:
        child = follow(hotwords.branches, branch, byte)
        if child != NOWHERE or branch == ROOT:
            return max(child, ROOT)
        branch = int(hotwords.fallbacks[at(branch)])


def first_match(hotwords: HotwordArrays) -> int:
    return match(hotwords, ROOT, TOKEN_END)
