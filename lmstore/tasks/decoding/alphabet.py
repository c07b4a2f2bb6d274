"""From the labels' characters to the bytes of the store's tokens, a character at a time.

The search cannot call the tokenizer, so this asks it once how it treats each character. What a
character then adds depends only on the place that the text has come to.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from lmstore.runtime.arrays import Array, Bytes, offsets_of, strings_of
from lmstore.tasks.decoding.labels import Labels
from lmstore.tasks.decoding.lexicon import Lexicon
from lmstore.text.tokenizers import Tokenizer

# An apostrophe after a letter is held back: it joins the token only if a letter follows.
BETWEEN_TOKENS, IN_TOKEN, AFTER_APOSTROPHE = PLACES = range(3)
PLACE_COUNT = len(PLACES)
# The first two characters of every alphabet. No token holds either.
SPACE, END = 0, 1
TOKEN_END, SENTENCE_END = b" \n"


class AlphabetArrays(NamedTuple):
    """A move is a character at a place: `character * PLACE_COUNT + place`."""

    label_starts: Array
    label_characters: Array
    move_starts: Array
    move_bytes: Bytes
    next_places: Array


class Alphabet:
    """After the recognizer's labels comes one more, which ends the sentence."""

    def __init__(self, labels: Labels, tokenizer: Tokenizer, lexicon: Lexicon) -> None:
        self.characters = " \n" + labels.characters
        self._tokenizer, self._lexicon = tokenizer, lexicon
        self.letters: str = lexicon.normalized(strings_of([labels.characters]))[0].as_py()
        self._splits_han = not labels.characters.isascii() and lexicon.splits_han()
        numbers = {character: number for number, character in enumerate(self.characters)}
        spellings = [*labels.spellings, " \n"]
        moves = [move for moves in self._moves(self.characters) for move in moves]
        self.arrays = AlphabetArrays(
            offsets_of(np.array(list(map(len, spellings)))),
            np.array([numbers[character] for character in "".join(spellings)], np.int32),
            offsets_of(np.array([len(added.encode()) for added, _ in moves])),
            np.frombuffer("".join(added for added, _ in moves).encode(), np.uint8),
            np.array([place for _, place in moves], np.int32),
        )

    def tokens(self, texts: list[str]) -> list[list[str]]:
        """What the search makes of each text."""
        characters = "".join({" ", *"".join(texts)} - {"\n"})
        moves = dict(zip(characters, self._moves(characters), strict=True))
        tokens = []
        for text in texts:
            spaced, place = "", BETWEEN_TOKENS
            for character in " ".join(text.split()) + " ":
                added, place = moves[character][place]
                spaced += added
            tokens.append(spaced.split())
        return tokens

    def _moves(self, characters: str) -> list[list[tuple[str, int]]]:
        """For each character and place: the text that is added, and the next place."""
        forms = self._lexicon.normalized(strings_of(characters)).to_pylist()
        return list(map(self._moves_of, characters, forms))

    def _moves_of(self, character: str, form: str) -> list[tuple[str, int]]:
        if character == "\n":
            return [(character, BETWEEN_TOKENS)] * PLACE_COUNT
        pieces = self._tokenizer.split(f"a{character}a")
        is_han = self._splits_han and unicodedata.name(character, "").startswith("CJK")
        if len(pieces) > 1 or is_han:
            alone = "" if pieces == ["a", "a"] else form + " "
            return [(before + alone, BETWEEN_TOKENS) for before in ("", " ", " ' ")]
        if form == "'" and len(self._tokenizer.split(f"a{character}")) > 1:
            return [("' ", BETWEEN_TOKENS), ("", AFTER_APOSTROPHE), (" ' ' ", BETWEEN_TOKENS)]
        return [(before + form, IN_TOKEN) for before in ("", "", "'")]
