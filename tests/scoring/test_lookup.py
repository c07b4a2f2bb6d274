"""SQL and the index give the same answer to every question, and a rule on sizes picks one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import LOOKUPS, ROOT, random_sentences

import lmstore
from lmstore.runtime.arrays import strings_of
from lmstore.scoring import choice
from lmstore.text.symbols import BOS_ID

WORDS = st.sampled_from(["w0", "w1", "w2", "w3", "w9", "never", "<s>", "</s>"])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("lookup") / "lm.duckdb"
    store = lmstore.ingest(random_sentences(1, 60, words=10), path, order=3, tokenizer="whitespace")
    store.fit("score", "stupid-backoff")
    store.fit("unigrams", "add-k", order=1)
    store.prune("pruned", counts=[0, 1, 2])
    return store


def ask_everything(lookup, history, words):
    ids = lookup.word_ids(strings_of(history + words))
    is_predicted, reach = ids != BOS_ID, lookup.entry.max_order - 1
    sides = [side[side != BOS_ID][:reach] for side in np.split(ids, [len(history)])]
    state, steps = lookup.state_after(), []
    for word in ids.tolist():
        log10_prob, length, state = lookup.step(state, word)
        steps.append((log10_prob, length))
    walked = np.column_stack(lookup.walk(ids))[is_predicted]
    assert np.array(steps)[is_predicted] == pytest.approx(walked)
    singles = [lookup.log10_prob(words, history), lookup.score_sentence(" ".join(words))]
    tokens = " ".join(history + words)
    assert np.array(lookup.walk_rows(tokens)).reshape(-1, 3)[:, :2] == pytest.approx(walked)
    singles += [lookup.walk_total(tokens), lookup.word_id(words[0]), *lookup.backoffs(state)]
    whole = lookup.distribution(history), lookup.gap_scores(*sides)[BOS_ID + 1 :]
    return np.concatenate([ids, walked.ravel(), singles, *whole])


@pytest.mark.parametrize("model", ["default", "score", "unigrams", "pruned"])
@settings(max_examples=8)
@given(st.lists(WORDS, max_size=3), st.lists(WORDS, min_size=1, max_size=3))
def test_both_answer_everything_alike(store, model, history, words):
    by_sql, by_index = (
        ask_everything(store.model(model, lookup=way).stored().lookup, history, words)
        for way in LOOKUPS
    )
    assert by_index == pytest.approx(by_sql, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("is_on_disk", "tokens", "calls_by_sql"),
    [(True, 1, 2), (True, 100, 1), (True, 101, 0), (False, 1, 20), (False, 50_000, 2)],
)
def test_the_rule(store, copy, is_on_disk, tokens, calls_by_sql):
    path = copy(store)
    if is_on_disk:
        lmstore.open(path).index()
    lookup = lmstore.open(path).model().stored().lookup
    chosen = [type(lookup.prepared_for(tokens)).__name__ for _ in range(30)]
    assert chosen == ["SqlLookup"] * calls_by_sql + ["IndexLookup"] * (30 - calls_by_sql)


def test_the_manual_states_the_rule():
    manual = " ".join((ROOT / "docs" / "embedding.md").read_text("utf-8").split())
    assert f"{choice.OPEN_AFTER_CALLS} calls or {choice.OPEN_AFTER_TOKENS} tokens" in manual
    assert f"{choice.BUILD_AFTER_CALLS} calls or {choice.BUILD_AFTER_TOKENS:,} tokens" in manual
