"""From unsorted n-grams with counts to a trie, on DuckDB's out-of-core operators.

Repeated n-grams are added up. One that is missing though a longer one contains it gets the count
that the longer ones imply: the larger of the sums over what follows it and over what precedes it.
"""

import logging
import uuid
from collections.abc import Iterable
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from lmstore.arrays import Array, integer_type, strings_of, to_numpy, to_table
from lmstore.errors import InputError
from lmstore.limits import MAX_ORDER
from lmstore.progress import report
from lmstore.storage.quoting import quote_text
from lmstore.storage.schema import each
from lmstore.storage.snapshot import ALIAS, Database, connect
from lmstore.symbols import BOS_ID, EOS_ID, SPECIAL_WORDS
from lmstore.text.tokenizers import Tokenizer
from lmstore.train.vocabulary import VocabularyRule, choose_vocabulary
from lmstore.trie import Level, build_level, unigram_level
from lmstore.workspace import Workspace

log = logging.getLogger("lmstore")

_LARGEST_TOTAL = 2**62


def sort_counts(
    tables: Iterable[pa.Table],
    name: str,
    rule: VocabularyRule,
    workspace: Workspace,
    order: int = 0,
) -> tuple[pa.Array, list[Level]]:
    """The vocabulary and the trie, of at least the given order."""
    file = workspace.folder / f"{uuid.uuid4().hex}.duckdb"
    scratch = Database(connect(file.with_suffix(""), workspace.budget.memory // 2))
    with closing(scratch.connection):
        scratch.connection.execute(f"ATTACH {quote_text(file)} AS {ALIAS}")
        order = max(_load(scratch, tables, name), order)
        words = _number_words(scratch, rule)
        scratch.rows(
            f"CREATE TABLE grams_{order + 1} ({each('w{i} INTEGER', order + 1)}, count HUGEINT)"
        )
        for n in range(order, 0, -1):
            report("Sorting counts", order - n, order)
            _sum_order(scratch, n, words, name)
        levels = _read_trie(scratch, len(words), order, name, workspace)
    file.unlink()
    return words, levels


def _load(scratch: Database, tables: Iterable[pa.Table], name: str) -> int:
    scratch.rows("CREATE TABLE given (n INTEGER, words VARCHAR[], count BIGINT)")
    split = Tokenizer("whitespace").sql("ngram")
    scratch.cursor.begin()
    for table in tables:
        with scratch.registered(batch=table):
            scratch.rows(
                f"INSERT INTO given SELECT len(w), w, count FROM (SELECT {split} AS w, count FROM batch)"
            )
    scratch.cursor.commit()
    order = scratch.value("SELECT max(n) FROM given WHERE count > 0")
    if not order:
        raise InputError(f"There are no counts in {name}.")
    if order > MAX_ORDER:
        raise InputError(f"{name} has an n-gram of {order} words, past the limit of {MAX_ORDER}.")
    return int(order)


def _number_words(scratch: Database, rule: VocabularyRule) -> pa.Array:
    """Make the table `ids`. A word counts as at least 1 here, so that it is not dropped as unused."""
    found = scratch.table(
        "SELECT word, least(greatest(sum(weight), 1), 1e12)::BIGINT AS count FROM "
        "(SELECT unnest(words) AS word, if(n = 1, count, 0) AS weight FROM given) GROUP BY word"
    )
    seen = found["word"].cast(pa.large_string()).combine_chunks()
    counts = np.r_[[0] * len(SPECIAL_WORDS), to_numpy(found["count"])]
    words, ids, _ = choose_vocabulary([strings_of(SPECIAL_WORDS), seen], counts, rule)
    with scratch.registered(numbered=to_table({"word": seen, "id": ids[len(SPECIAL_WORDS) :]})):
        scratch.rows("CREATE TABLE ids AS FROM numbered")
    return words


def _sum_order(scratch: Database, n: int, words: pa.Array, name: str) -> None:
    ids, longer = each("w{i}", n), f"grams_{n + 1}"
    scratch.rows(f"""
        CREATE TABLE grams_{n} AS
        SELECT {ids}, sum(own) AS own, sum(after) AS after,
            coalesce(sum(own), greatest(sum(after), sum(before))) AS count
        FROM (
            SELECT {each("i{i}.id AS w{i}", n)}, count AS own, NULL::HUGEINT AS after, NULL::HUGEINT AS before
            FROM (SELECT {each("words[{i}] AS t{i}", n)}, count FROM given WHERE n = {n} AND count > 0)
            {each("JOIN ids AS i{i} ON i{i}.word = t{i}", n, " ")}
            UNION ALL SELECT {ids}, NULL, count, NULL FROM {longer}
            UNION ALL SELECT {each("w{next}", n)}, NULL, NULL, count FROM {longer}
        )
        GROUP BY ALL ORDER BY {ids}
    """)
    inner_marker = each(f"w{{next}} = {BOS_ID} OR w{{i}} = {EOS_ID}", n - 1, " OR ") or "false"
    faults = {
        inner_marker: "has a sentence marker inside it. Count with one <s> and one </s> a sentence",
        "own < after": "has a lower count than the n-grams that extend it. Are these from one corpus?",
    }
    for condition, problem in faults.items():
        for found in scratch.rows(f"SELECT {ids} FROM grams_{n} WHERE {condition} LIMIT 1"):
            raise InputError(f"{name}: {' '.join(words[i].as_py() for i in found)!r} {problem}")
    if derived := scratch.value(f"SELECT count(*) FROM grams_{n} WHERE own IS NULL"):
        log.warning(
            "Derived %s %d-grams from longer ones. Occurrences that no longer n-gram covers, as in "
            "very short sentences, are not counted.",
            f"{derived:,}",
            n,
        )


def _read_trie(
    scratch: Database, size: int, order: int, name: str, workspace: Workspace
) -> list[Level]:
    total = max(
        scratch.value(f"SELECT coalesce(sum(count), 0) FROM grams_{n}") for n in range(1, order + 1)
    )
    if total > _LARGEST_TOTAL:
        raise InputError(f"The counts in {name} add up to {total:,}, past the limit of 2^62.")
    counts = np.zeros(size, integer_type(total))
    ids, values = _read_rows(scratch, "grams_1", "w1, count::BIGINT", slice(0, size))
    counts[ids] = values
    if counts.sum() == counts[BOS_ID]:
        raise InputError(f"There are no counts in {name}, apart from <s>.")
    if not counts[EOS_ID]:
        log.warning("%s has no </s>, so the end of a sentence scores as an unseen word.", name)
    levels = [unigram_level(size, counts)]
    for n in range(2, order + 1):
        read = partial(_read_rows, scratch, f"grams_{n}", f"{each('w{i}', n)}, count::BIGINT")
        levels.append(
            build_level(levels, scratch.value(f"SELECT count(*) FROM grams_{n}"), read, workspace)
        )
    return levels


def _read_rows(database: Database, table: str, columns: str, rows: slice) -> list[Array]:
    result = database.table(
        f"SELECT {columns} FROM {table} WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
    )
    return [to_numpy(column) for column in result.columns]
