"""Every feature through every interface, and the core on inputs that it was not tuned to."""

import http.client
import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa
from accuracy import renamed
from harness import (
    EXAMPLE,
    LMSTORE,
    Bench,
    command,
    duration,
    lines,
    row,
    run,
    seconds,
    serving,
    start_up_floor,
    table,
    times,
)

from lmstore.text.tokenizers import Tokenizer

TEXT = "it was a dark and stormy night ."


def inputs(bench: Bench) -> Iterator[tuple[str, list[str], list[str], str, int]]:
    """A name, the training and test lines, the tokenizer, and the order."""
    train, test = (
        lines(renamed(bench.wikitext(part), bench.work / f"wiki.{part}"))
        for part in ("train", "test")
    )
    yield "40 sentences", lines(EXAMPLE), lines(EXAMPLE), "words", 5
    for code, name in (("de", "German"), ("hi", "Hindi"), ("zh", "Chinese")):
        sentences = lines(bench.data / "languages" / f"{code}.txt")
        yield f"{name}, 1,000 sentences", sentences, sentences * 20, "words", 5
    yield "WikiText-2", train, test * 5, "whitespace", 5
    yield "WikiText-2, characters, order 10", train, test, "chars", 10
    words = " ".join(train).split()
    for name, size in (("Lines of 2 words", 2), ("Lines of 50,000 words", 50_000)):
        cut = [" ".join(words[i : i + size]) for i in range(0, len(words), size)]
        yield name, cut, cut[::2], "whitespace", 5
    ids = np.random.default_rng(0).permutation(
        np.r_[:2_000_000, np.random.default_rng(1).zipf(1.3, 4_000_000) % 2_000_000]
    )
    cut = [" ".join(f"w{i}" for i in part) for part in ids.reshape(-1, 20).tolist()]
    yield "2M-word vocabulary", cut, cut[::5], "whitespace", 3


def post(connection: http.client.HTTPConnection, route: str, body: dict) -> None:
    connection.request(
        "POST",
        f"/api/{route}",
        json.dumps(body, ensure_ascii=False).encode(),
        {"Content-Type": "application/json"},
    )
    read(connection)


def get(connection: http.client.HTTPConnection, route: str, **parameters: object) -> None:
    connection.request("GET", f"/api/{route}?{urlencode(parameters)}")
    read(connection)


def read(connection: http.client.HTTPConnection) -> None:
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(response.read())
    response.read()


def write(path: Path, texts: list[str]) -> Path:
    path.write_text("\n".join(texts) + "\n", "utf-8")
    return path


def core_cells(
    bench: Bench, train: list[str], test: list[str], tokenizer: str, order: int
) -> Iterator[str]:
    """KenLM gets its text already tokenized, and at order 10, which only `lmplz` takes, scores at order 6."""
    split = Tokenizer(tokenizer).split
    their_train, their_test = (
        [" ".join(split(text.strip())) for text in texts] for texts in (train, test)
    )
    corpus = write(bench.work / "their.train", their_train)
    peer = bench.lmplz("cell", corpus, "--discount_fallback", order=order, memory="2G").seconds
    if order > 6:
        bench.lmplz("cell", corpus, "--discount_fallback", order=6, memory="2G")
    binary = bench.build_binary("cell").seconds
    ours = bench.ingest(
        "cell", write(bench.work / "our.train", train), "--tokenizer", tokenizer, "--order", order
    )

    def cell(ours: float, peer: float) -> str:
        return f"{duration(ours)} ({times(peer / ours)})"

    yield cell(ours.seconds, peer + binary * (order <= 6))
    store, kenlm = bench.store("cell"), bench.kenlm("cell")
    lm, loop = store.model(lookup="index"), seconds(lambda: list(map(kenlm.score, their_test)))
    yield cell(seconds(lambda: lm.score(test)), loop)
    yield cell(seconds(lambda: list(map(lm.score_sentence, test)), 1), loop)
    files = write(bench.work / "our.test", test), write(bench.work / "their.test", their_test)
    query = run("query", "-v", "summary", bench.work / "cell.bin", stdin=files[1]).seconds
    yield cell(command("perplexity", files[0], "--db", store.path).seconds, query)
    tables = {"test": pa.table({"text": test})}
    yield cell(
        seconds(lambda: store.sql("FROM lm_score_table('test', 'text')", tables=tables), 1), loop
    )


def features(bench: Bench, path: Path) -> Iterator[tuple[str, ...]]:
    import lmstore

    store = lmstore.open(path)
    store.index()
    lm, file = store.model(), write(bench.work / "line.txt", [TEXT.replace("night", "nihgt")])
    lists = [{"id": 1, "hyps": [{"text": TEXT, "score": -rank} for rank in range(10)]}]
    nbest, gap = (
        write(bench.work / "lists.jsonl", list(map(json.dumps, lists))),
        TEXT.replace("dark", "___"),
    )
    with serving(*LMSTORE, "serve", "--db", path) as port:
        web = http.client.HTTPConnection("127.0.0.1", port)
        history = "dark and stormy night"
        # The command's arguments, the Python call, the SQL, and the request.
        cases = {
            "Probability": (
                ["query", f"p(. | {history})"],
                lambda: lm.prob(".", history),
                f"SELECT lm_prob('.', '{history}')",
                lambda: get(web, "prob", word=".", history=history),
            ),
            "Probability, short history": (
                ["query", "p(and | dark)"],
                lambda: lm.prob("and", "dark"),
                "SELECT lm_prob('and', 'dark')",
                lambda: get(web, "prob", word="and", history="dark"),
            ),
            "Count": (
                ["query", "count(it was)"],
                lambda: lm.query("count(it was)"),
                "FROM ngrams_2 WHERE w1 = 'it' AND w2 = 'was'",
                lambda: get(web, "ngrams", prefix="it was"),
            ),
            "Score": (
                ["score", file],
                lambda: lm.score([TEXT]),
                f"SELECT lm_score('{TEXT}')",
                lambda: post(web, "score", {"texts": [TEXT]}),
            ),
            "Perplexity, adapted": (
                ["perplexity", file, "--adapt"],
                lambda: lm.perplexity([TEXT], adapt=True),
                None,
                lambda: post(web, "perplexity", {"texts": [TEXT], "adapt": True}),
            ),
            "Explain": (
                ["query", f"p(. | {history})", "--explain"],
                lambda: lm.explain(".", history),
                None,
                lambda: get(web, "explain", word=".", history=history),
            ),
            "Next": (
                ["next", history],
                lambda: lm.next(history),
                f"FROM lm_next('{history}', 10)",
                lambda: get(web, "next", history=history),
            ),
            "Generate": (["generate", "--seed", 1], lambda: lm.generate(seed=1), None, None),
            "Fill": (
                ["fill", gap],
                lambda: lm.fill(gap, k=10),
                None,
                lambda: get(web, "fill", text=gap),
            ),
            "Spell": (
                ["spell", file],
                lambda: lm.spell(file),
                None,
                lambda: post(web, "spell", {"text": TEXT}),
            ),
            "Rescore": (["rescore", nbest], lambda: lm.rescore(lists), None, None),
            "Filter": (
                ["filter", file, "--output", bench.work / "kept.txt"],
                lambda: lm.filter(file, bench.work / "kept.txt"),
                None,
                None,
            ),
            "Compare": (["compare", file], lambda: store.compare(file), None, None),
            "Info": (["info"], store.info, "FROM models", lambda: get(web, "info")),
        }
        for name, (arguments, call, query, request) in cases.items():
            cold = seconds(lambda a=arguments: command(*a, "--db", path), 1)
            web.close()  # the server drops idle connections
            works = call, query and (lambda q=query: store.sql(q)), request
            # Enough calls first for the index to be opened and the kernels to be compiled.
            yield (
                name,
                duration(cold),
                *(
                    duration(seconds(lambda w=work: [w() for _ in range(10)]) / 10) if work else ""
                    for work in works
                ),
            )


def measure(bench: Bench) -> None:
    table(
        "Other inputs: time, and speed against KenLM",
        "Input",
        "`ingest`",
        "`lm.score`",
        "`score_sentence`",
        "`lmstore perplexity`",
        "`lm_score_table`",
    )
    for name, *case in inputs(bench):
        row(name, *core_cells(bench, *case))
    floor = duration(start_up_floor())
    for title, store in (
        ("40 sentences", bench.store("tiny", EXAMPLE)),
        ("the books", bench.store()),
    ):
        table(
            f"One call on {title}",
            "Feature",
            f"Command, cold (floor: {floor})",
            "Python",
            "SQL",
            "HTTP",
        )
        for cells in features(bench, store.path):
            row(*cells)
