"""Living in a server: threads, processes and rewrites."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import LOOKUPS

import lmstore

REWRITES = 20
WRITER = f"""
import lmstore, sys
for version in range(2, {REWRITES} + 2):
    lmstore.ingest(["a b"] + ["a c"] * version, sys.argv[1], order=2, smoothing="mle", replace=True).close()
"""


def read_until_last_version(store, lookup):
    """Version v has one `a b` and v times `a c`. Returns the versions that were seen."""
    lm, seen = store.model(lookup=lookup), set()
    while REWRITES + 1 not in seen:
        store.refresh()
        [(count, prob)] = store.sql(
            "SELECT count, lm_prob('b', 'a') FROM ngrams_1 WHERE w1 = 'c'"
        ).to_numpy()
        assert prob == pytest.approx(1 / (count + 1))
        rare, common = 10 ** lm.score(["a b", "a c"]).log10_prob
        assert rare + common == pytest.approx(1)
        assert common / rare == pytest.approx(round(common / rare))
        seen.add(round(common / rare))
        multiprocessing.Event().wait(0.5)
    return seen


def test_readers_see_whole_versions_during_rewrites(make):
    store = make(["a b", "a c"], order=2, smoothing="mle")
    with multiprocessing.get_context("spawn").Pool(4) as pool, ThreadPoolExecutor(8) as threads:
        remote = pool.starmap_async(
            read_until_last_version, [(store, way) for way in LOOKUPS * 2], 1
        )
        local = [threads.submit(read_until_last_version, store, way) for way in LOOKUPS * 4]
        subprocess.run([sys.executable, "-c", WRITER, store.path], check=True)
        seen = remote.get(120) + [future.result(120) for future in local]
    assert len(set().union(*seen)) > 5


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("lookup", LOOKUPS)
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_models_work_in_pools(example, start, lookup):
    lm = example.model(lookup=lookup)
    texts = ["I like to write.", "Thé cat sat."] * 2
    expected = [lm.score_sentence(text) for text in texts]
    with multiprocessing.get_context(start).Pool(2) as pool:
        assert pool.map_async(lm.score_sentence, texts, 1).get(120) == expected
        assert pool.apply_async(lm.score, [texts]).get(120).equals(lm.score(texts))


def test_a_model_pickles_as_a_reference(cats):
    pickled = pickle.dumps(cats.model("mle", lookup="sql"))
    assert len(pickled) < 1000
    assert pickle.loads(pickled).prob("sat", "cat") == pytest.approx(0.5)


def test_a_reader_keeps_its_version_until_it_refreshes(make):
    store = make(["a b"], smoothing="mle")
    lm = store.model(lookup="index")
    lmstore.ingest(["a c"], store.path, smoothing="mle", replace=True)
    assert lm.prob("b", "<s> a") == 1
    store.refresh()
    assert lm.prob("b", "<s> a") == 0


def test_reading_writes_nothing(cats, copy, monkeypatch):
    path = copy(cats)
    monkeypatch.chdir(path.parent)
    with lmstore.open(path) as store:
        store.model().score(["the cat"])
        store.sql("FROM estimates_2")
    assert list(path.parent.iterdir()) == [path]


def test_repr_and_close(cats):
    with lmstore.open(cats.path) as store:
        lm = store.model("mle")
        assert "order 2, 9 words" in repr(store)
        assert "'mle': 2-gram mle" in repr(lm)
    assert "closed" in repr(lm)
    with pytest.raises(lmstore.StoreError, match="closed"):
        lm.prob("cat")
