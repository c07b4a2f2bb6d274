"""Predict a masked word from both sides of its gap."""

import re
from collections.abc import Sequence

import numpy as np

from lmstore.errors import ModelError, UsageError
from lmstore.results import Rows
from lmstore.runtime.arrays import Array, Floats, offsets_of
from lmstore.scoring.stored_model import StoredModel
from lmstore.scoring.unknown import rank_texts
from lmstore.settings import check_positive
from lmstore.tasks.association import Association, has_association
from lmstore.tasks.prediction import best_positions
from lmstore.text.symbols import BOS, EOS, EOS_ID, UNK

_GAP = re.compile(r"_{3,}")
_FIRST_WORD = EOS_ID + 1
# With kept text, so many of the vocabulary's likeliest words are ranked again.
_SHORTLIST = 50

Question = tuple[str, Sequence[str]]


def split_at_gap(text: str) -> tuple[str, str]:
    """What stands before and after the gap, on its line."""
    sides = _GAP.split(text)
    if len(sides) != 2:
        raise UsageError(
            f"{text[:80]!r} has {len(sides) - 1} gaps. Mark exactly one, with three or more underscores."
        )
    return re.split("[\r\n]", sides[0])[-1].lstrip(), re.split("[\r\n]", sides[1])[0].rstrip()


def fill(model: StoredModel, text: str, choices: Sequence[str] | None, k: int | None) -> Rows:
    """The probabilities sum to 1 over the choices, or over all ordinary words."""
    check_positive("k", k)
    model.tokens(text)
    if choices is not None:
        choices = check_choices(choices)
        return choice_rows(choices, score_choices(model, [(text, choices)])[0], k)
    if not model.tokenizer.yields_words and not model.tokenizer.space_token:
        raise ModelError("This store's tokens are pieces of words, so a gap needs --choices.")
    scores = score_vocabulary(model, text)[_FIRST_WORD:]
    if has_association(model) and model.tokenizer.yields_words:
        _rank_shortlist_again(model, text, scores)
    best = best_positions(scores, k or len(scores))
    return model.word_rows(_FIRST_WORD + best, _shares(scores, best))


def _rank_shortlist_again(model: StoredModel, text: str, scores: Floats) -> None:
    best = best_positions(scores, _SHORTLIST)
    if len(best := best[np.isfinite(scores[best])]):
        words = [model.word_list[_FIRST_WORD + i] for i in best]
        association = model.derive(Association)
        scores[best] = association.added_to_words(scores[best], split_at_gap(text), words)


def check_choices(choices: Sequence[str]) -> list[str]:
    if (
        isinstance(choices, str)
        or not choices
        or not all(isinstance(c, str) and c.strip() for c in choices)
    ):
        raise UsageError(f"The choices must be a list of words or phrases, not {choices!r}.")
    return list(dict.fromkeys(choices))


def choice_rows(choices: list[str], log10_scores: Floats, k: int | None) -> Rows:
    best = best_positions(log10_scores, k or len(choices))
    shares = _shares(log10_scores, best).tolist()
    return Rows(["word", "prob"], [(choices[i], p) for i, p in zip(best, shares, strict=True)])


def _shares(log10_scores: Floats, best: Array) -> Floats:
    """The share of the whole that each of the best scores has."""
    top = log10_scores[best[0]] if len(best) else -np.inf
    if top == -np.inf:
        raise ModelError("The model gives every candidate the probability 0. Use a smoothed one.")
    weights = 10 ** (log10_scores[best] - top)
    # For all the others, 32 bits are enough and several times as fast.
    others = np.subtract(log10_scores, top, out=np.empty(len(log10_scores), np.float32))
    others[best] = -np.inf
    others *= np.float32(np.log(10))
    np.exp(others.clip(-80, 0, out=others), out=others)
    return weights / (weights.sum() + others.sum())  # type: ignore[no-any-return]


def score_choices(model: StoredModel, questions: list[Question]) -> list[Floats]:
    """For each question, a log10 score for each choice. With kept text, the whole sentence counts."""
    found = score_sentences(model, questions)
    if not has_association(model):
        return found
    return [
        model.derive(Association).added_to_choices(scores, split_at_gap(text), choices)
        for scores, (text, choices) in zip(found, questions, strict=True)
    ]


def score_sentences(model: StoredModel, questions: list[Question]) -> list[Floats]:
    """For each question, the log10 probability of the sentence with each choice. One batch."""
    space = " " if model.tokenizer.yields_words else ""
    sentences = []
    for text, choices in questions:
        left, right = split_at_gap(text)
        sentences += [space.join([left, choice, right]) for choice in choices]
    cuts = offsets_of(np.array([len(choices) for _, choices in questions]))
    return np.split(rank_texts(model, sentences).log10_prob, cuts[1:-1])


def score_vocabulary(model: StoredModel, text: str) -> Floats:
    """By word id, the summed log10 probabilities of the tokens that the gap affects."""
    left, right = split_at_gap(text)
    before, after = (
        [UNK if token in (BOS, EOS) else token for token in model.tokens(side)]
        for side in (left.removeprefix(BOS), right.removesuffix(EOS))
    )
    history, following = model.lookup.recent([BOS, *before]), [*after, EOS][: model.order - 1]
    ids = model.word_ids(history + following)
    return model.lookup.gap_scores(ids[: len(history)], ids[len(history) :])
