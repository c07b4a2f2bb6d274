"""The operations of this package, each from its arguments to a finished file."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from lmstore.bound import BoundModel
from lmstore.budget import Budget
from lmstore.errors import UsageError
from lmstore.exchange.export import count_tables, write_arpa, write_count_lines
from lmstore.exchange.merging import merge_stores
from lmstore.exchange.mixing import check_weights, mix_models
from lmstore.jit import expect_work
from lmstore.settings import Reading, Resources, Texts
from lmstore.storage.arrays import read_levels
from lmstore.storage.snapshot import Snapshot
from lmstore.storage.writing import Mode, write_store
from lmstore.text.outputs import open_output, write_parquet
from lmstore.text.sources import read_held_out
from lmstore.text.tables import table_format
from lmstore.workspace import Workspace


def export_file(model: BoundModel, path: Path, counts: bool, resources: Resources) -> None:
    snapshot, kind = model.snapshot, table_format(path)
    if counts or kind:
        snapshot.catalog.require_counts("export counts")
        if kind not in (None, "tsv", "parquet"):
            raise UsageError(f"Cannot export to {path.name}. Counts go to .tsv or .parquet.")
    else:
        model.entry.require_probabilities(
            "be written as ARPA, which has no weight for unseen contexts"
        )
    expect_work(sum(model.entry.ngrams))
    folder = Path(resources.temp_dir or tempfile.gettempdir())
    workspace = Workspace(Budget.of(resources.memory), folder)
    with (
        snapshot.limited(workspace.budget.duckdb_bytes if resources.memory else None),
        open_output(path, [snapshot.path]) as file,
    ):
        if not (counts or kind):
            write_arpa(file, model, workspace)
            return
        tables = count_tables(
            model.words, read_levels(snapshot, snapshot.catalog.order, workspace), workspace
        )
        (write_parquet if kind == "parquet" else write_count_lines)(file, tables)


def merge_files(
    paths: list[Path], target: Path, mode: Mode, force: bool, resources: Resources
) -> None:
    """In the mode `rebuild`, the target's own counts come first."""
    if not paths:
        raise UsageError("Name at least one store to merge.")
    with write_store(target, mode, resources) as draft, ExitStack() as stack:
        memory = draft.workspace.budget.duckdb_bytes
        stores = [stack.enter_context(closing(Snapshot(path, memory))) for path in paths]
        merge_stores(draft, [draft.previous, *stores] if mode == "rebuild" else stores, force)


def mix_files(
    models: list[BoundModel],
    target: Path,
    mode: Mode,
    weights: Sequence[float] | None,
    held_out: tuple["Texts | None", "Texts | None"],
    reading: Reading,
    resources: Resources,
) -> None:
    """`held_out` is the text to tune on, and the text to report on."""
    if len(models) < 2:
        raise UsageError("Name at least two stores to mix.")
    if weights is not None and held_out[0] is not None:
        raise UsageError("Give only one of --weights and --tune.")
    start = check_weights(weights, len(models))
    tune, test = ([] if texts is None else read_held_out(texts, reading) for texts in held_out)
    with write_store(target, mode, resources) as draft:
        mix_models(draft, models, start, tune, test)
