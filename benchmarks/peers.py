"""What a user of KenLM or JamSpell would write for each task."""

import heapq
import os
import random
from pathlib import Path
from typing import Any

import kenlm
from harness import Bench


class Kenlm:
    def __init__(self, model: kenlm.Model, words: list[str]) -> None:
        self.model, self._words = model, words

    def _after(self, history: str) -> kenlm.State:
        state = kenlm.State()
        self.model.NullContextWrite(state)
        for word in history.split():
            state, before = kenlm.State(), state
            self.model.BaseScore(before, word, state)
        return state

    def prob(self, word: str, history: str) -> float:
        return 10 ** self.model.BaseScore(self._after(history), word, kenlm.State())

    def _distribution(self, history: str) -> list[float]:
        state, spare, score = self._after(history), kenlm.State(), self.model.BaseScore
        return [score(state, word, spare) for word in self._words]

    def next(self, history: str) -> list[float]:
        return heapq.nlargest(10, self._distribution(history))

    def generate(self, seed: int, max_tokens: int) -> str:
        rng, tokens = random.Random(seed), ["<s>"]
        while tokens[-1] != "</s>" and len(tokens) <= max_tokens:
            weights = [10**value for value in self._distribution(" ".join(tokens))]
            tokens += rng.choices(self._words, weights)
        return " ".join(tokens)

    def fill(self, text: str) -> list[float]:
        return heapq.nlargest(10, [self.model.score(text.replace("___", w)) for w in self._words])

    def rescore(self, lists: list[dict]) -> list[dict]:
        def rate(hyp: dict) -> float:
            return (
                hyp["score"] + 0.5 * self.model.score(hyp["text"]) + 0.5 * len(hyp["text"].split())
            )

        return [max(one["hyps"], key=rate) for one in lists]

    def filter(self, source: Path, output: Path, highest: float) -> None:
        with source.open(encoding="utf-8") as lines, output.open("w", encoding="utf-8") as kept:
            kept.writelines(line for line in lines if self.model.perplexity(line) <= highest)


def jamspell_for(bench: Bench, name: str, corpus: list[Path]) -> Any:
    import jamspell

    corrector, model = jamspell.TSpellCorrector(), bench.work / f"{name}.bin"
    if not model.exists():
        (alphabet := bench.work / "alphabet").write_text("abcdefghijklmnopqrstuvwxyz")
        (joined := bench.work / "jamspell.txt").write_text(
            "".join(path.read_text("utf-8") for path in corpus), "utf-8"
        )
        os.environ.setdefault("LC_ALL", "en_US.UTF-8")
        corrector.TrainLangModel(str(joined), str(alphabet), str(model))
    corrector.LoadLangModel(str(model))
    return corrector
