"""The shape of the codebase, and the promise about old stores."""

import ast
import graphlib
import gzip
import os
import re
import tomllib
from pathlib import Path

import filelock
import pytest
from support import CATS, ROOT, contents

import lmstore
from lmstore.storage.catalog import FORMAT_VERSION

# Each may import only from those before it. docs/architecture.md lists the same.
LAYERS = """
    errors settings results schema migrations runtime text io ngrams smoothing storage scoring
    corpus building formats tasks neural analysis spark kenlm model_tasks model store create
    __init__ web cli __main__
""".split()
SOURCES = [
    Path(folder, name)
    for folder, _, names in os.walk(ROOT / "lmstore", followlinks=True)
    for name in names
    if name.endswith(".py")
]
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in SOURCES}


def imports_of(module):
    """Those inside functions and under TYPE_CHECKING count too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            yield from (name for name in names if name in MODULES)


def test_imports_follow_the_layers():
    for module in MODULES:
        for other in imports_of(module):
            own, theirs = (LAYERS.index(name.split(".")[1]) for name in (module, other))
            assert theirs <= own, f"{module} imports {other}"


def test_no_imports_form_a_cycle():
    graph = {module: set(imports_of(module)) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_root_holds_only_the_public_api():
    public = "__init__ __main__ create errors kenlm model model_tasks results settings store"
    assert sorted(path.stem for path in (ROOT / "lmstore").glob("*.py")) == public.split()


def test_only_scoring_knows_of_the_index_and_of_the_choice():
    for module in MODULES:
        if module.split(".")[1] != "scoring":
            assert not [name for name in imports_of(module) if ".scoring.index" in name], module


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(path.parent.relative_to(ROOT).parts) for path in SOURCES}


def test_unreleased_changes_have_a_new_version():
    """Otherwise pip would take a wheel or a git URL for installed, and leave the release in place."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    headings = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    assert version not in headings[1:]
    assert headings[0] in ("Unreleased", version)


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


def test_an_older_store_that_cannot_be_changed_is_read_as_it_is(tmp_path):
    content = gzip.decompress((ROOT / "tests" / "stores" / "format-1.duckdb.gz").read_bytes())
    (path := tmp_path / "old.duckdb").write_bytes(content)
    with filelock.FileLock(f"{path}.lock"):
        while_busy = lmstore.open(path)
    path.chmod(0o444)
    for store in (while_busy, lmstore.open(path)):
        assert store.info().format_version == 1
        assert store.model("k").prob("sat", "cat") == pytest.approx(1.25 / 4)
    assert path.read_bytes() == content
