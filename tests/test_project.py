"""The shape of the codebase, and the promise about old stores."""

import ast
import gzip
import os
import tomllib
from pathlib import Path

import pytest
from support import CATS, ROOT, contents

import lmstore
from lmstore.storage.catalog import FORMAT_VERSION

# Each may import only from those before it.
LAYERS = """
    errors symbols limits progress parallel results cells extras jit settings arrays budget workspace
    trie kinds statistics methods text storage formulas info lookup scoring adapt bound query train
    exchange analysis tasks neural plots spark kenlm_style model_tasks model store building __init__
    web cli __main__
""".split()
SOURCES = [
    Path(folder, name)
    for folder, _, names in os.walk(ROOT / "lmstore", followlinks=True)
    for name in names
    if name.endswith(".py")
]


def imported_layers(node):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and node.module.startswith("lmstore"):
        yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]
    for child in ast.iter_child_nodes(node):
        yield from imported_layers(child)


def test_imports_run_one_way():
    for path in SOURCES:
        own = path.relative_to(ROOT / "lmstore").parts[0].removesuffix(".py")
        for other in imported_layers(ast.parse(path.read_text("utf-8"))):
            assert LAYERS.index(other) <= LAYERS.index(own), f"{path} imports {other}"


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stores_of_every_format_open_whole(version, tmp_path, make):
    """Never regenerate these files. Each was written as `fresh` is, and then got the table `notes`."""
    packed = ROOT / "tests" / "stores" / f"format-{version}.duckdb.gz"
    (path := tmp_path / "old.duckdb").write_bytes(gzip.decompress(packed.read_bytes()))
    old, fresh = lmstore.open(path), make(CATS, tokenizer="words")
    fresh.fit("k", "add-k", order=2, param={"k": 0.25})
    fresh.prune("small", counts=[0, 0, 1])
    for name, rows in contents(fresh).items():
        assert contents(old)[name] == [pytest.approx(row, abs=1e-6) for row in rows]
    assert all(finding.ok for finding in old.check())
    assert old.model("k", lookup="index").prob("sat", "cat") == pytest.approx(1.25 / 4)
    assert old.model().score_sentence("The cat sat") == pytest.approx(
        fresh.model().score_sentence("the cat sat")
    )
    grown = lmstore.ingest(["the dog ran"], path, append=True)
    assert (grown.models, grown.snapshot.rows("FROM notes")) == (
        ["default", "k", "small"],
        [("kept",)],
    )
