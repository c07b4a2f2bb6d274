"""Fit the speller's weights by multinomial logistic regression, and print them.

Usage: spelling_weights.py DATA SCRATCH. It reads only the first half of each test file, and the
books' dev set. Each document's known rate of slips enters as a fixed offset, as the estimated one
does in use.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import Bench, lines
from scipy.optimize import minimize
from spelling import LANGUAGES, WORD_LISTS, english, learners, parts_of, small_store
from typos import letters_of, mistyped, words_of

import lmstore
from lmstore.tasks.spelling.candidates import candidates_by_dictionary
from lmstore.tasks.spelling.dictionaries import versions_of
from lmstore.tasks.spelling.evidence import NAMES, blend
from lmstore.tasks.spelling.letters import folded, in_style_of
from lmstore.tasks.spelling.options import Options, Tokens
from lmstore.tasks.spelling.segments import CHUNK, Prose
from lmstore.tasks.spelling.writer import Writer, log10_slip_odds
from lmstore.text.prose import split_sentences

SLIP_RATE = 0.06
# The chance that a slip is marked as right, as some are in the learners' text.
OVERLOOKED = 0.02
# Evidence that can only speak against a change, and evidence that can only speak for one.
AGAINST = """inflection prefixation composition listed edit_cost other_ending alternation absence
capital_first capital capital_by_coverage rarity""".split()
FOR = ["typed_absence", "uses"]
# Penalties on the weights' squares, and on their differences between the kinds of typed word.
RIDGE, POOLING = 0.05, 0.5


class Document(NamedTuple):
    texts: list[str]
    meant: dict[tuple[int, int], str]  # by row and start
    weight: float = 1
    # Counting each right word so many times makes it the document of a more careful writer.
    care: float = 1


def learners_document(bench: Bench) -> Document:
    pairs, meant = parts_of(learners(bench))["First half"], {}
    for row, (noisy, clean) in enumerate(pairs):
        for typed, word in zip(CHUNK.finditer(noisy), CHUNK.findall(clean), strict=False):
            if typed[0] != word:
                meant[row, typed.start()] = word
    return Document([noisy for noisy, _ in pairs], meant, 3)


def learners_misspellings(bench: Bench) -> dict[str, list[str]]:
    found = defaultdict(list)
    for line in parts_of(lines(bench.data / "spelling" / "toefl-spell.tsv")[1:])["First half"]:
        _, _, typed, _, meant = line.lower().split("\t")
        if typed.isalpha():
            found[meant].append(typed)
    return found


def with_slips(texts: list[str], misspellings: dict[str, list[str]], seed: int) -> Document:
    """Learners' real misspellings, random typos, and spaces that are lost or added."""
    rng, letters, noisy, meant = random.Random(seed), letters_of(texts), [], {}
    for row, text in enumerate(texts):
        typed, done = "", 0
        for word in words_of(text, 2):
            if word.start() < done or rng.random() > SLIP_RATE * min(len(word[0]), 8) / 4.5:
                continue
            typed, done, luck = typed + text[done : word.start()], word.end(), rng.random()
            right, following = word[0], text[done:].split(" ")[1:2]
            if luck < 0.03 and text[done : done + 1] == " " and following[0].isalpha():
                slip, right = right + following[0], f"{right} {following[0]}"
                done += len(following[0]) + 1
            elif luck < 0.06 and len(right) > 4:
                cut = rng.randrange(2, len(right) - 1)
                slip = f"{right[:cut]} {right[cut:]}"
                meant[row, len(typed) + cut + 1] = "?"
            elif luck < 0.6 and right.lower() in misspellings:
                slip = in_style_of(right, rng.choice(misspellings[right.lower()]))
            else:
                slip = mistyped(right, letters, rng)
            meant[row, len(typed)] = right
            typed += slip
        noisy.append(typed + text[done:])
    return Document(noisy, meant, 0.3, 3)


def documents(bench: Bench) -> Iterator[tuple[lmstore.Store, Document, list[Path]]]:
    store, misspellings = english(bench), learners_misspellings(bench)
    clean = parts_of(lines(bench.data / "clean" / "en.txt"))["First half"]
    books = split_sentences("\n\n".join(lines(bench.books("dev.txt")))).split("\n")
    # Speech is left out, as much of it is dialect that is spelled like slips.
    books = [text for text in books if not set(text) & set("\"'")]
    for seed, dictionary in enumerate(([], WORD_LISTS)):
        yield store, learners_document(bench), dictionary
        for copy in range(3):
            yield store, with_slips(clean, misspellings, 2 * copy + seed), dictionary
        yield store, with_slips(books[seed::6], misspellings, seed), dictionary
    yield small_store(bench, "en-fit", books[:3000]), with_slips(clean, misspellings, 9), []
    for code in LANGUAGES:
        texts = parts_of(lines(bench.data / "languages" / f"{code}.txt"))["First half"]
        store = small_store(bench, f"{code}-fit", texts[:350])
        for seed in range(3):
            yield store, with_slips(texts[350:], {}, seed), []


def examples(store: lmstore.Store, document: Document, dictionary: list[Path]) -> tuple:
    """Per candidate: evidence, kind, offset and whether it is right. Per word: size and weight."""
    model = store.model(lookup="index").stored()
    candidates = model.derive(candidates_by_dictionary)(versions_of(dictionary))
    parts = list(Prose().lines(document.texts))
    batch = Tokens(parts, candidates.lexicon)
    options = Options(batch, candidates, Writer(candidates.lexicon))
    places = [(parts[batch.lines[i]].row, batch.starts[i]) for i in options.words]
    meant = [folded(document.meant.get(place, "")) for place in places]
    rows, owners = np.arange(len(options.owners)), options.owners
    is_right = np.array([options.spelling(row) == meant[owners[row]] for row in rows])
    is_slip = np.array(meant) != ""
    rate = is_slip.sum() / (~is_slip).sum() / document.care
    # A slip that no candidate mends teaches nothing, such as the second half of a split word.
    is_used = ~is_slip | (np.bincount(owners, is_right, len(meant)) == 1)
    sizes = np.bincount(owners, minlength=len(meant))
    is_used &= sizes > 0
    by_row = (
        options.evidence(model, rows),
        blend(candidates.lexicon.unknown_rate)[options.kinds],
        log10_slip_odds(rate, options.repeats[owners]),
        is_right,
    )
    weights = document.weight * np.where(is_slip, 1, document.care)
    return *(column[is_used[owners]] for column in by_row), sizes[is_used], weights[is_used]


def fit(found: list[tuple]) -> np.ndarray:
    evidence, shares, offsets, is_right, sizes, weights = map(
        np.concatenate, zip(*found, strict=True)
    )
    owners = np.repeat(np.arange(len(sizes)), sizes)
    groups = [np.flatnonzero(column) for column in shares.T]
    blocks = [evidence[rows] * shares[rows, i, None] for i, rows in enumerate(groups)]
    is_slip = np.bincount(owners, is_right) > 0

    def odds_for(w: np.ndarray) -> np.ndarray:
        scores = offsets.copy()
        for rows, block, column in zip(groups, blocks, w.T, strict=True):
            scores[rows] += block @ column
        return 10 ** scores.clip(-100, 100)

    # Dividing each column by its spread makes the search much quicker.
    scales = np.array([block.std(axis=0) for block in blocks]).T.clip(0.3)

    def loss(scaled: np.ndarray) -> tuple:
        w = scaled.reshape(scales.shape) / scales
        odds = odds_for(w)
        totals = 1 + np.bincount(owners, odds)
        # A word that is marked as right may also be a slip that was overlooked.
        agreeing = odds * np.where(is_slip[owners], is_right, OVERLOOKED)
        marked = np.bincount(owners, agreeing) + ~is_slip
        errors = (odds / totals[owners] - agreeing / marked[owners]) * weights[owners]
        apart = (w - w.mean(axis=1, keepdims=True)) * (np.array(NAMES) != "constant")[:, None]
        value = weights @ np.log10(totals / marked)
        value += RIDGE * (w**2).sum() + POOLING * (apart**2).sum()
        slopes = np.array([errors[rows] @ b for rows, b in zip(groups, blocks, strict=True)]).T
        return value, ((slopes + 2 * RIDGE * w + 2 * POOLING * apart) / scales).ravel()

    bounds = [(0 if n in FOR else None, 0 if n in AGAINST else None) for n in NAMES for _ in groups]
    start, options = np.zeros(scales.size), {"maxcor": 60, "maxiter": 500, "ftol": 1e-7}
    best = minimize(loss, start, jac=True, bounds=bounds, options=options)
    print(f"Loss {best.fun:.1f} after {best.nit} steps", file=sys.stderr)
    return best.x.reshape(scales.shape) / scales


if __name__ == "__main__":
    fitted = fit([examples(*case) for case in documents(Bench(*map(Path, sys.argv[1:])))])
    for name, some in zip(NAMES, fitted.round(2) + 0.0, strict=True):
        print(f'    "{name}": {tuple(some.tolist())},')
