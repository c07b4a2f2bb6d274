"""Draw the tutorial's pictures. It needs the extra `plot`."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import lmstore

DOCS = Path(__file__).parent
EXAMPLES = DOCS.parent / "examples"


def draw_smoothing(folder: Path) -> None:
    sentences = ["the cat sat", "the cat ran", "a dog sat"]
    words = ["sat", "ran", "</s>", "the", "cat", "a", "dog", "<unk>"]
    models = {
        "Maximum likelihood": ("mle", {}),
        "Add-one": ("laplace", {}),
        "Kneser-Ney, discount 0.5": ("kneser-ney", {"discount": 0.5}),
    }
    figure = Figure(figsize=(10, 2.8), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(models), sharey=True)
    with lmstore.ingest(sentences, folder / "cats.duckdb", order=2) as store:
        seen = np.array([store.count(f"cat {word}") > 0 for word in words])
        for axes, (title, (method, param)) in zip(panels, models.items(), strict=True):
            lm = store.fit(method, method, param=param)
            probs = np.array([lm.prob(word, "cat") for word in words])
            for label, chosen in (("seen after cat", seen), ("not seen after cat", ~seen)):
                bars = axes.bar(np.array(words)[chosen], probs[chosen], label=label)
                axes.bar_label(bars, fmt="%.2f", fontsize=8)
            axes.set(title=title, ylim=(0, 0.56))
            axes.tick_params("x", labelsize=8)
            axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("p(word | cat)")
    panels[0].legend(frameon=False)
    figure.savefig(DOCS / "smoothing.png")


def draw_orders(folder: Path) -> None:
    with lmstore.ingest(EXAMPLES / "corpus.txt", folder / "story.duckdb", order=4) as store:
        store.fit("laplace", "laplace")
        table = store.compare(EXAMPLES / "held_out.txt", orders=[1, 2, 3, 4])
    figure = Figure(figsize=(5.5, 3), dpi=110, layout="constrained")
    axes = figure.subplots()
    for method, rows in table.sort_values("order").groupby("method"):
        axes.plot(rows["order"], rows["perplexity"], "o-", label=method)
    axes.set(xlabel="order", ylabel="perplexity (lower is better)", xticks=[1, 2, 3, 4], ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "orders.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        draw_smoothing(Path(scratch))
        draw_orders(Path(scratch))
