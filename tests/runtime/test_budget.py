"""Under the smallest budget, every large array lives in a file, and nothing else changes."""

import pytest
from support import contents, random_sentences

import lmstore
from lmstore.runtime import arrays, workspace
from lmstore.runtime.budget import Budget

A, B = random_sentences(1, 2000, words=300), random_sentences(2, 300, words=400)


@pytest.mark.parametrize("wide", [False, True], ids=["32 bits", "64 bits, as past 2^31 rows"])
def test_every_job_gives_the_same_tables(make, tmp_path, monkeypatch, wide):
    expected = make(A + B, order=4)
    expected.fit("katz", "katz")
    monkeypatch.setattr(workspace, "_ALWAYS_IN_MEMORY", 16)
    if wide:
        monkeypatch.setattr(arrays, "_LARGEST_INT32", -1)
    monkeypatch.setattr(Budget, "resident_bytes", 0)
    small = {"memory": "512MB", "temp_dir": tmp_path / "spill"}
    small["temp_dir"].mkdir()
    store = lmstore.ingest(B, make(A, order=4, **small).path, append=True, index=True, **small)
    store.fit("katz", "katz", **small)
    assert contents(store) == contents(expected)
    store.export(tmp_path / "a.arpa", **small)
    imported = lmstore.import_file(tmp_path / "a.arpa", tmp_path / "imported.duckdb", **small)
    assert imported.model().score(B).equals(store.model(lookup="index").score(B))
    assert not list(small["temp_dir"].iterdir())


def test_sizes():
    assert [Budget.of(size).memory for size in ("1GB", "1.5 gib", "512m", 2**30)] == [
        2**30,
        3 * 2**29,
        2**29,
        2**30,
    ]
    with pytest.raises(lmstore.UsageError, match="at least 512MB"):
        Budget.of("10MB")
