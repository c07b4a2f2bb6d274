"""Sample sentences, and join their tokens into readable text."""

import random
import unicodedata
from dataclasses import dataclass

import numpy as np

from lmstore.arrays import Floats
from lmstore.bound import BoundModel
from lmstore.errors import UsageError
from lmstore.settings import check_positive
from lmstore.symbols import BOS, EOS, EOS_ID
from lmstore.tasks.prediction import best_positions
from lmstore.text.tokenizers import SPACE_TOKEN, Tokenizer

_NO_SPACE_BEFORE = frozenset(".,;:!?%)]}…”’।-—/")
_NO_SPACE_AFTER = frozenset("([{“‘$£#¿¡-—/")


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0  # 0 always takes the likeliest word
    top_k: int | None = None
    top_p: float | None = None
    max_tokens: int = 100

    def __post_init__(self) -> None:
        check_positive("--top-k", self.top_k)
        check_positive("--max-tokens", self.max_tokens)
        if not 0 <= self.temperature < np.inf:
            raise UsageError(f"--temperature must be 0 or more, not {self.temperature}.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise UsageError(f"--top-p must be above 0 and at most 1, not {self.top_p}.")

    def draw(self, log10_probs: Floats, rng: random.Random) -> int:
        top = log10_probs.max()
        if self.temperature == 0 or top == -np.inf:
            return int(log10_probs.argmax())
        order = None
        if self.top_k or self.top_p:
            order = best_positions(log10_probs, self.top_k or len(log10_probs))
            log10_probs = log10_probs[order]
        totals = np.cumsum(np.exp((log10_probs - top) * (np.log(10) / self.temperature)))
        if self.top_p:
            totals = totals[: np.searchsorted(totals, self.top_p * totals[-1]) + 1]
        drawn = int(np.searchsorted(totals, (1 - rng.random()) * totals[-1]))
        return drawn if order is None else int(order[drawn])


def generate(model: BoundModel, prompt: str, sampling: Sampling, rng: random.Random) -> str:
    """The prompt, continued to the end of its sentence."""
    prompt = prompt.lstrip().removeprefix(BOS).lstrip()
    given = model.tokens(prompt)
    tokens = [BOS, *given]
    # Many lookups follow, so an index that is there is worth opening for the first.
    model.chooser.index_for(sampling.max_tokens)
    for _ in range(sampling.max_tokens):
        # Leaving out the ids before </s> leaves out <unk> and <s>.
        word = model.word_list[EOS_ID + sampling.draw(model.distribution(tokens)[EOS_ID:], rng)]
        if word == EOS:
            break
        tokens.append(word)
    # The prompt stays as it was typed.
    joined, start = (join_tokens(some, model.tokenizer) for some in (tokens[1:], given))
    return (prompt if model.tokenizer.name == "chars" else prompt.rstrip()) + joined[len(start) :]


def join_tokens(tokens: list[str], tokenizer: Tokenizer) -> str:
    if tokenizer.name == "chars":
        return "".join(tokens).replace(SPACE_TOKEN, " ")
    if tokenizer.name == "whitespace":
        return " ".join(tokens)
    text, attaches = "", True
    open_quotes: set[str] = set()
    for token in tokens:
        is_quote = token in ('"', "'")
        open_quotes ^= {token} if is_quote else set()
        # Han, kana and their punctuation are written without spaces.
        is_wide = (
            len(token) == 1
            and unicodedata.east_asian_width(token) in "WF"
            and not "가" <= token <= "힣"
        )
        closes = token in _NO_SPACE_BEFORE or (is_quote and token not in open_quotes)
        text += token if attaches or closes or is_wide else " " + token
        attaches = token in _NO_SPACE_AFTER or (is_quote and token in open_quotes) or is_wide
    return text
