"""Read just the n-grams that a model needs, which for a pruned one are few of the store's."""

import numpy as np

from lmstore.arrays import Array, offsets_of
from lmstore.storage.arrays import read_levels, read_values
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.snapshot import Snapshot
from lmstore.trie import Level, Values, context_blocks
from lmstore.workspace import Workspace


def read_listed(
    snapshot: Snapshot, entry: ModelEntry, workspace: Workspace
) -> tuple[list[Level], list[Values]]:
    levels = read_levels(snapshot, entry.max_order, workspace, with_counts=False)
    values = read_values(snapshot, entry, workspace)
    if entry.method == "pruned":
        # From the top down, so that the level below still says which contexts are listed.
        for n in range(len(levels) - 1, 0, -1):
            contexts = values[n - 1].log10_probs
            levels[n], values[n] = _listed_rows(levels[n], values[n], contexts, workspace)
    return levels, values


def _listed_rows(
    level: Level, values: Values, context_probs: Array, workspace: Workspace
) -> tuple[Level, Values]:
    """Pruning keeps the context of every n-gram that it keeps."""
    sources = [level.words, values.log10_probs, values.log10_backoffs]
    columns = [workspace.column(len(source), source.dtype) for source in sources]
    starts = workspace.column(len(level.starts), level.starts.dtype)
    for block in context_blocks(level):
        listed = ~np.isnan(values.log10_probs[block.rows])
        before = offsets_of(listed)[block.starts(level)[:-1]]
        starts.append(columns[0].length + before[~np.isnan(context_probs[block.contexts])])
        for column, source in zip(columns, sources, strict=True):
            if len(source):
                column.append(source[block.rows][listed])
        workspace.release_pages()
    starts.append([columns[0].length])
    words, log10_probs, log10_backoffs = (column.finish() for column in columns)
    return Level(words, starts.finish()), Values(log10_probs, log10_backoffs)
