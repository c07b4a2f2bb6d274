"""Every smoothing method on WikiText-2, and the adaptive model."""

from harness import Bench, row, table

from lmstore.smoothing.methods import METHODS

ORDERS = (1, 2, 3, 5)


def measure(bench: Bench) -> None:
    bench.ingest("methods", bench.wikitext("train"), "--tokenizer", "whitespace")
    store, test = bench.store("methods"), bench.wikitext("test")
    for method in METHODS:
        store.fit(method, method)
    found = store.compare(test, models=list(METHODS), orders=ORDERS).set_index("model").perplexity
    table(
        "Perplexity on the WikiText-2 test set",
        "Method",
        *(f"Order {n}" for n in ORDERS),
        "Order 5, tuned on dev",
    )
    for name, method in METHODS.items():
        cells = ["none" if method.is_score else f"{found[f'{name}@{n}']:,.1f}" for n in ORDERS]
        tuned = store.fit("tuned", name, tune=bench.wikitext("dev")) if method.tunable else None
        row(f"`{name}`", *cells, f"{tuned.perplexity(test).perplexity:,.1f}" if tuned else "")
    table("Perplexity with `--adapt`", "Model and text", "Plain", "Adapted")
    cases = {
        "WikiText-2, default discounts and weights": (store.model(), test),
        "WikiText-2, both tuned on dev": (store.model("tuned"), test),
        "Books, default weights": (bench.store().model(), bench.books("test.tok")),
    }
    for name, (lm, text) in cases.items():
        row(
            name, *(f"{lm.perplexity(text, adapt=adapt).perplexity:.1f}" for adapt in (False, True))
        )
