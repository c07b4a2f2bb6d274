"""Subword tokenizers that a store keeps whole: SentencePiece's, and Hugging Face's.

A token is a piece as its library spells it, so that models from other toolkits fit. The exceptions
are pieces that hold white space or are spelled like a sentence marker.
"""

import functools
import hashlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

from lmstore.errors import InputError
from lmstore.runtime.extras import require
from lmstore.runtime.sql import quote_text
from lmstore.text import ccnet
from lmstore.text.symbols import ASCII_SPACE, BOS, EOS, UNK, without_spaces
from lmstore.text.tokenizers import Tokenizer

if TYPE_CHECKING:
    import pyarrow as pa

    from lmstore.text.sentences import Sentences

NORMALIZERS = {"ccnet": ccnet.normalize}


@dataclass(frozen=True)
class _Library:
    """A loaded tokenizer, with its pieces as tokens."""

    engine: Any
    tokens: list[str]  # by the library's id
    ids: dict[str, int]


@functools.lru_cache(maxsize=8)
def _load(tokenizer: "Subwords") -> _Library:
    engine, pieces = tokenizer.open()
    taken, tokens = {BOS, EOS, *pieces}, []
    for piece in pieces:
        token = without_spaces(piece)
        if token != piece or token in (BOS, EOS):
            while token in taken:
                token = "\\" + token
            taken.add(token)
        tokens.append(token)
    return _Library(engine, tokens, {token: i for i, token in enumerate(tokens)})


@dataclass(frozen=True)
class Subwords(Tokenizer):
    yields_words = False

    content: bytes = field(default=b"", repr=False)
    normalize: str | None = None

    def __str__(self) -> str:
        described = f"{self.name} {hashlib.sha256(self.content).hexdigest()[:8]}"
        return described + (f" with --normalize {self.normalize}" if self.normalize else "")

    @abstractmethod
    def open(self) -> tuple[Any, list[str]]:
        """The library's tokenizer, and its pieces by id."""

    @abstractmethod
    def _encode(self, lines: list[str]) -> tuple[list[list[int]], list[str]]:
        """Each line's ids. Those past the pieces stand for the tokens that are returned with them."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"normalize": self.normalize}

    def can_yield(self, token: str) -> bool:
        return token in _load(self).ids or token in (BOS, EOS, UNK)

    def sql(self, text: str) -> str:
        message = (
            f"SQL cannot run this store's {self.name} tokenizer. In place of a text, pass the list "
            "of its tokens, as lm.tokenize gives it in Python."
        )
        return f"CASE WHEN {text} IS NOT NULL THEN error({quote_text(message)})::VARCHAR[] END"

    def _lines(self, text: str) -> list[str]:
        """The lines that are not blank, as the library is to see them."""
        if self.normalize:
            text = NORMALIZERS[self.normalize](text)
        return [line for line in text.replace("\r", "\n").split("\n") if line.strip(ASCII_SPACE)]

    def _tokens(self, lines: list[str]) -> list[list[str]]:
        (rows, others), tokens = self._encode(lines), _load(self).tokens
        return [
            [tokens[i] if i < len(tokens) else others[i - len(tokens)] for i in r] for r in rows
        ]

    def split(self, text: str) -> list[str]:
        """A question may start with `<s>` and end with `</s>`. In a batch, those are plain text."""
        start, end = [BOS] * text.lstrip().startswith(BOS), [EOS] * text.rstrip().endswith(EOS)
        text = text.lstrip().removeprefix(BOS).lstrip() if start else text
        text = text.rstrip().removesuffix(EOS).rstrip() if end else text
        middle = [UNK] if text == UNK else chain.from_iterable(self._tokens(self._lines(text)))
        return [*start, *middle, *end]

    def split_after_word(self, text: str) -> list[str]:
        # GPT-2's pieces, for one, hold the space before their word.
        if not text.strip() or text.lstrip().startswith((BOS, EOS, UNK)):
            return self.split(text)
        return self.split(f"a {text.lstrip()}")[len(self.split("a")) :]

    def spacer(self) -> Callable[[str], str]:
        return lambda text: "\n".join(map(" ".join, self._tokens(self._lines(text))))

    def sentences(self, texts: "pa.Array") -> "Sentences":
        from lmstore.text.sentences import wrap_lines

        lines = [self._lines(text) if text else [] for text in texts.to_pylist()]
        rows, others = self._encode(list(chain.from_iterable(lines)))
        return wrap_lines(rows, list(map(len, lines)), _load(self).tokens, others)


class SentencePiece(Subwords):
    name = "sentencepiece"

    def open(self) -> tuple[Any, list[str]]:
        engine = require("sentencepiece", "subword").SentencePieceProcessor()
        try:
            engine.load_from_serialized_proto(self.content)
            return engine, engine.id_to_piece(list(range(len(engine))))
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError(f"this is not a SentencePiece model ({error})") from None

    def _encode(self, lines: list[str]) -> tuple[list[list[int]], list[str]]:
        """Characters that no piece has keep their spelling, as in `spm_encode`'s output."""
        engine = _load(self).engine
        # Batches already run side by side.
        rows, unknown = engine.encode(lines, num_threads=1), engine.unk_id()
        others: list[str] = []
        for line, row in zip(lines, rows, strict=True):
            for i, piece in enumerate(engine.encode_as_pieces(line) if unknown in row else ()):
                if row[i] == unknown and piece not in (BOS, EOS):
                    row[i] = len(engine) + len(others)
                    others.append(without_spaces(piece))
        return rows, others

    def join(self, tokens: list[str]) -> str:
        library = _load(self)
        pieces = [
            library.engine.id_to_piece(library.ids[t]) if t in library.ids else t for t in tokens
        ]
        return str(library.engine.decode_pieces(pieces)) if pieces else ""


class HuggingFace(Subwords):
    name = "huggingface"

    def open(self) -> tuple[Any, list[str]]:
        library = require("tokenizers", "subword")
        try:
            engine = library.Tokenizer.from_str(self.content.decode())
        except Exception as error:  # noqa: BLE001 (the library raises nothing narrower)
            raise InputError(f"this is not a Hugging Face tokenizer ({error})") from None
        # From version 1 on, only a compiled tokenizer encodes.
        engine = engine.compile() if hasattr(engine, "compile") else engine
        ids = range(max(engine.get_vocab().values(), default=0) + 1)
        return engine, [engine.id_to_token(i) or UNK for i in ids]

    def _encode(self, lines: list[str]) -> tuple[list[list[int]], list[str]]:
        engine = _load(self).engine
        encode = getattr(engine, "encode_batch_fast", engine.encode_batch)
        return [found.ids for found in encode(lines, add_special_tokens=False)], []

    def join(self, tokens: list[str]) -> str:
        library = _load(self)
        ids = [library.ids[token] for token in tokens if token in library.ids]
        return str(library.engine.decode(ids, skip_special_tokens=False))
