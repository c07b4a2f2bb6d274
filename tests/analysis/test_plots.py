import pytest
from support import EXAMPLE

pytest.importorskip("matplotlib", reason="needs the extra plot")


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        (["zipf"], "fitted slope"),
        (["counts"], "2-grams"),
        (["perplexity", EXAMPLE], "_$odd^$ (katz)"),
        (["histogram", EXAMPLE], "middle up to"),
        (["histogram", EXAMPLE, "--percentile", 20], "best 20% up to"),
    ],
)
def test_each_plot_is_drawn(make, cli, tmp_path, arguments, label):
    store = make(EXAMPLE, order=2)
    store.fit("_$odd^$", "katz")
    assert cli("plot", *arguments, "--output", tmp_path / "a.svg", "--db", store.path).code == 0
    assert label in (tmp_path / "a.svg").read_text()


def test_a_plot_of_a_text_needs_one(cats, cli, tmp_path):
    assert cli("plot", "histogram", "--output", tmp_path / "a.png", "--db", cats.path).code == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ranking", ["default", "plain", "against"])
def test_the_histogram_marks_the_limits_of_filter(example, cats, tmp_path, ranking):
    options = {"plain": ranking == "plain", "against": cats if ranking == "against" else None}
    texts = ["the cat sat " * times + "zzz" * times for times in range(1, 10)]
    cut = example.model().filter(texts, tmp_path / "a.csv", label=True, **options).middle_up_to
    example.plot("histogram", tmp_path / "a.svg", texts, **options)
    shown = f"{cut:.3f}" if ranking == "against" else f"{cut:,.1f}"
    assert f"middle up to {shown}" in (tmp_path / "a.svg").read_text()
