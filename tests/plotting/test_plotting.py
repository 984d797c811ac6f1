"""Plots and exports, checked by what they say."""

import io
import itertools
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mutual_info_score

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity, plotting, rpt
from skdensity_trees._columns.column import Column

from ..estimators.enumeration import voyages
from ..helpers import mutual_information

AWKWARD = ["$x$", "$\\bad{$", 'say "\\N"\\', "<b>&amp;</b>", "_two\nlines"]
AWKWARD_SHOWN = {name.replace("\n", "\\n") for name in AWKWARD}


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


def chain(names, n_rows=600):
    """Each column copies the one before it, with more noise as the chain goes on."""
    noise = np.linspace(0.03, 0.2, len(names))
    noise[0] = 0.5
    flips = np.random.default_rng(0).random((n_rows, len(names))) < noise
    return pd.DataFrame(flips.cumsum(axis=1) % 2, columns=list(names))


def chow_liu(X, **parameters):
    return TreeMixtureDensity(strategy="chow_liu", **parameters).fit(X)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def assert_readable(ax):
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.fixture(scope="module")
def switched():
    """The mode decides whether `out` copies a or b."""
    mode, a, b = np.random.default_rng(0).integers(0, 3, (3, 3000))
    X = pd.DataFrame({"mode": np.array(["low", "mid", "top"])[mode], "a": a, "b": b})
    X["out"] = np.where(mode == 0, a, b)
    return RPTDensity(max_parents=1, random_state=0).fit(X)


def test_importing_needs_no_extra():
    code = "import sys, skdensity_trees.plotting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "networkx", "pgmpy"} & set(loaded)


@pytest.mark.parametrize(
    ("function", "module", "extra"),
    [
        (plotting.plot_tree, "matplotlib.pyplot", "plot"),
        (plotting.plot_edge_counts, "matplotlib.pyplot", "plot"),
        (plotting.to_networkx, "networkx", "networkx"),
        (plotting.to_pgmpy, "pgmpy.models", "pgmpy"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, function, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"skdensity-trees\[{extra}\]"):
        function(chow_liu(chain("ab")))


def test_wrong_arguments_are_explained():
    tree = chow_liu(chain("ab"))
    with pytest.raises(NotFittedError):
        plotting.export_text(RPTDensity())
    with pytest.raises(TypeError, match="not EnsembleDensity"):
        plotting.export_graphviz(EnsembleDensity())
    with pytest.raises(ValueError, match="component"):
        plotting.plot_tree(tree, 1)
    with pytest.raises(ValueError, match="max_nodes"):
        plotting.export_text(tree, max_nodes=0)
    with pytest.raises(ValueError, match="strategy='em'"):
        plotting.plot_em_history(tree)


def test_the_strongest_links_of_any_density(pyplot, make_density):
    X = chain("abc", 3000).assign(alone=np.arange(3000) % 2)
    density = make_density().fit(X)
    ax = plotting.plot_dependencies(density)
    strengths = sorted(float(text) for text in texts(ax) if text not in X)
    truth = [
        mutual_information(density.query([*pair]).probabilities) for pair in ("ab", "ac", "bc")
    ]
    assert_allclose(strengths[-2:], sorted(truth)[-2:], atol=0.015)
    assert set(X) < set(texts(ax)) and all(each < 0.005 for each in strengths[:-2])
    assert_readable(ax)


def test_marginals_show_the_data_and_the_model(pyplot):
    X = voyages().assign(day=pd.date_range("2020-01-01", periods=800))
    density = EnsembleDensity(n_estimators=2, random_state=0).fit(X)
    older = X[X.age > 35]
    deck, _, age, _, day = plotting.plot_marginals(density, older)
    assert_allclose(
        [bar.get_height() for bar in deck.patches], older.deck.value_counts(True).sort_index()
    )
    assert_allclose(deck.lines[0].get_ydata(), density.query("deck").probabilities, atol=0.01)
    (seen, edges, _), (made, *_) = (patch.get_data() for patch in age.patches)
    assert_allclose(seen, np.histogram(older.age, edges)[0] / len(older))
    assert made.sum() == pytest.approx(
        density.probability({"age": slice(*edges[[0, -1]])}), abs=0.01
    )
    assert day.get_xticklabels()[0].get_text().startswith("2020-01")
    [pair] = plotting.plot_marginals(density, older, [("port", "fare")])
    assert (pair.get_xlabel(), pair.get_ylabel()) == ("port", "fare")
    assert_allclose(np.sort(pair.collections[0].get_offsets()[:, 1]), np.sort(older.fare))
    with pytest.raises(ValueError, match="pairs"):
        plotting.plot_marginals(density, X, [("age", "fare", "deck")])


def test_marginals_keep_awkward_names_and_columns(pyplot):
    X = chain(AWKWARD).assign(
        label=AWKWARD * 120, blank=np.nan, one=2.5, key=[f"k{k}" for k in range(600)]
    )
    axes = plotting.plot_marginals(chow_liu(X, handle_missing="category"), X)
    axes[0].figure.canvas.draw()
    assert {ax.get_xlabel() for ax in axes[:5]} == AWKWARD_SHOWN
    assert {tick.get_text() for tick in axes[5].get_xticklabels()} == AWKWARD_SHOWN


def test_small_tables_of_an_rpt_show_their_probabilities(pyplot):
    X = pd.DataFrame(
        [["rain", "wet"]] * 27
        + [["rain", "dry"]] * 3
        + [["sun", "wet"]] * 14
        + [["sun", "dry"]] * 56
    )
    shown = set(
        texts(plotting.plot_rpt(RPTDensity(smoothing=0).fit(X.set_axis(["sky", "grass"], axis=1))))
    )
    assert shown - {"×"} in (
        {"P(sky): rain 0.3, sun 0.7", "P(grass = wet | sky): rain 0.9, sun 0.2"},
        {"P(grass): dry 0.59, wet 0.41", "P(sky = sun | grass): dry 0.95, wet 0.34"},
    )


def test_a_run_of_one_step_says_why(pyplot):
    mixture = TreeMixtureDensity(1).fit(chain("abc"))
    said = " ".join(texts(plotting.plot_em_history(mixture)))
    assert "one component" in said and f"{mixture.lower_bounds_[0]:.4g}" in said


def test_a_tree_shows_the_information_of_its_edges(pyplot):
    X = chain("abcd")
    given = pyplot.subplots(figsize=(4, 3))[1]
    assert plotting.plot_tree(chow_liu(X, smoothing=0), ax=given) is given
    strengths = [mutual_info_score(X[one], X[other]) for one, other in ("ab", "bc", "cd")]
    assert sorted(texts(given)) == sorted([*"abcd", *(f"{each:.2f}" for each in strengths)])
    assert len({patch.get_linewidth() for patch in given.patches}) == 3
    assert_readable(given)


def test_a_long_chain_is_cut_down(pyplot):
    X = chain([f"c{j}" for j in range(2500)])
    tree = chow_liu(X)
    ax = plotting.plot_tree(tree)
    shown = [int(text[1:]) for text in texts(ax) if text.startswith("c")]
    assert len(shown) == 30
    assert max(shown) < 500  # The strong edges come first.
    assert "30 of 2,500 columns" in texts(ax)[-1]
    assert_readable(ax)
    counts, information = plotting.plot_edge_counts(tree, X)
    assert information.images[0].get_array().shape == (30, 30)
    assert "30 of 2,500 columns" in counts.get_xlabel()
    assert len(plotting.export_text(tree, max_nodes=None).splitlines()) == 2501


def test_a_model_without_edges(pyplot):
    X = chain("abc").assign(missing=np.nan)
    tree = chow_liu(X, edge_penalty=1e6)
    assert sorted(texts(plotting.plot_tree(tree))) == sorted(X)
    assert not plotting.plot_edge_counts(tree, X)[0].images[0].get_array().any()


def test_heat_maps_hold_the_counts_and_the_information(pyplot):
    X = chain("abcd")
    mixture = TreeMixtureDensity(7, strategy="random", random_state=0).fit(X)
    counts, information = (ax.images[0].get_array() for ax in plotting.plot_edge_counts(mixture, X))
    assert_array_equal(counts.filled(0), mixture.edge_counts_.toarray())
    expected = [[mutual_info_score(X[i], X[j]) * (i != j) for i in X] for j in X]
    assert_allclose(information.filled(0), expected, atol=1e-6)
    with pytest.raises(ValueError, match="2 Axes"):
        plotting.plot_edge_counts(mixture, X, ax=pyplot.subplots()[1])


def test_curves_hold_the_scores(pyplot):
    X = chain("abcd")
    mixture = TreeMixtureDensity(3, random_state=0).fit(X)
    assert_array_equal(
        plotting.plot_em_history(mixture).lines[0].get_ydata(), mixture.lower_bounds_
    )
    expected = list(enumerate(mixture.staged_score(X), 1))
    assert_array_equal(plotting.plot_staged_score(mixture, X).lines[0].get_xydata(), expected)
    strict = chow_liu([[0, 0], [1, 1]], smoothing=0)
    assert "1 at -inf" in plotting.plot_staged_score(strict, [[0, 1]]).get_title("right")


def test_an_rpt_shows_its_four_kinds_of_node(pyplot):
    shared = rpt.Potential([0.1, 0.4], ["wet"])
    node = rpt.Split("sky", [rpt.List([rpt.Value(0.25), shared]), shared, shared])
    assert plotting.export_text(node).splitlines()[1:] == [
        "Split sky",
        "  0: List",
        "    Value 0.25",
        "    same as #1",
        "  1, 2: Potential wet: 0.1 0.4 #1",
    ]
    ax = plotting.plot_rpt(node)
    fills = {text.get_text(): text.get_bbox_patch().get_facecolor() for text in ax.texts}
    legend = [patch.get_facecolor() for patch in ax.get_legend().get_patches()]
    assert [fills[text] for text in ("sky", "×", "wet: 0.1 0.4 #1", "0.25")] == legend
    assert len(set(legend)) == 4


def test_a_learned_rpt_shows_every_table_and_its_labels(pyplot, switched):
    text = plotting.export_text(switched, max_nodes=None)
    assert text.count("Potential") == switched.to_rpt().to_text().count("Potential")
    assert text.count("Split") == switched.to_rpt().to_text().count("Split") > 0
    assert re.search(r"Split mode\n +(low|mid, top): List", text)
    assert_readable(plotting.plot_rpt(switched))


def test_a_deep_or_wide_rpt_is_cut_down(pyplot):
    deep = rpt.Value(1)
    for _ in range(3000):
        deep = rpt.Split("a", [rpt.Value(2), deep])
    ax = plotting.plot_rpt(deep)
    assert "left out" in texts(ax)[-1]
    assert_readable(ax)
    assert plotting.export_graphviz(deep, max_nodes=None).count(" -- ") == 6000
    wide = rpt.List(rpt.Value(k) for k in range(500))
    assert "… 491 more" in texts(plotting.plot_rpt(wide, max_nodes=10))


def test_a_mixture_is_exported_by_weight():
    mixture = TreeMixtureDensity(4, random_state=0).fit(chain("abcd"))
    heaviest = [str(k) for k in np.argsort(-mixture.weights_)[:2]]
    for export in (plotting.export_text, plotting.export_graphviz):
        text = export(mixture, max_trees=2)
        assert re.findall(r"Tree (\d)", text) == heaviest
        assert "2 heaviest of 4 trees" in text


def svg_texts(svg):
    return {each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")}


def test_names_stay_plain_text_in_plots(pyplot):
    X = chain(AWKWARD)
    tree = chow_liu(X)
    for ax in (
        plotting.plot_tree(tree),
        plotting.plot_edge_counts(tree, X)[0],
        plotting.plot_staged_score(dict.fromkeys(AWKWARD, tree), X),
    ):
        svg = io.BytesIO()
        with pyplot.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg, format="svg")
        assert svg_texts(svg.getvalue()) >= AWKWARD_SHOWN


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_stay_plain_text_in_graphviz():
    source = plotting.export_graphviz(chow_liu(chain(AWKWARD)))
    svg = subprocess.check_output(["dot", "-Tsvg"], input=source.encode())
    assert svg_texts(svg) >= AWKWARD_SHOWN


def in_range(value, name):
    if name[0] in "([":
        low, high = map(float, name[1:-1].split(", "))
        on_an_end = (value == low and name[0] == "[") or (value == high and name[-1] == "]")
        return low < value < high or on_an_end
    if name[0] in "<≤>≥":
        limit = float(name[2:])
        return name[0] in ("≤≥" if value == limit else "<≤" if value < limit else ">≥")
    ends = [float(end) for end in name.split(" to ")]
    return ends[0] <= value <= ends[-1]


@pytest.mark.parametrize("kind", ["measurement", "count"])
def test_each_value_lies_in_the_range_of_its_own_bin_alone(kind):
    values = np.random.default_rng(0).normal(0, 40, 300)
    values[:100] = 0
    values = values.round() if kind == "count" else values
    codec = chow_liu(values[:, None], column_kinds={0: kind})._encoder.codecs[0]
    names = codec.state_names()
    assert "0" in names or kind == "measurement"
    for value, state in zip(
        values, codec.encode(Column(values, np.arange(300)), 0).states, strict=True
    ):
        assert [name for name in names if in_range(value, name)] == [names[state]]


def test_the_graph_of_a_mixture():
    networkx = pytest.importorskip("networkx")
    X = chain("abcd")
    mixture = TreeMixtureDensity(5, strategy="random", smoothing=0, random_state=0).fit(X)
    graph = plotting.to_networkx(mixture)
    assert list(graph) == list("abcd")
    counts = mixture.edge_counts_.toarray()
    assert_array_equal(networkx.to_numpy_array(graph, weight="count"), counts)
    assert_allclose(networkx.to_numpy_array(graph), counts / 5)
    for one, other, edge in graph.edges(data=True):
        assert_allclose(edge["information"], edge["weight"] * mutual_info_score(X[one], X[other]))


def test_the_graphs_of_an_rpt_and_an_ensemble(switched):
    pytest.importorskip("networkx")
    edges = plotting.to_networkx(switched).edges
    assert edges["mode", "out"]["weight"] == pytest.approx(1)
    assert edges["a", "out"]["weight"] > 0.3
    assert edges["b", "out"]["weight"] > 0.6
    members = [TreeMixtureDensity(strategy="chow_liu")] * 2
    graph = plotting.to_networkx(EnsembleDensity(members, random_state=0).fit(chain("abc")))
    weights = {(one, other): weight for one, other, weight in graph.edges(data="weight")}
    assert weights == pytest.approx({("a", "b"): 1, ("b", "c"): 1})


def test_pgmpy_gives_the_same_probabilities():
    pytest.importorskip("pgmpy")
    X = chain(AWKWARD[:3]).replace({0: "no", 1: "yes, $y$"})
    X["three"] = X.eq("no").sum(axis=1).clip(upper=2)
    tree = chow_liu(X)
    network = plotting.to_pgmpy(tree)
    assert network.check_model()
    rows = X.drop_duplicates()
    found = [network.get_state_probability(row) for row in rows.to_dict("records")]
    assert_allclose(found, np.exp(tree.score_samples(rows)))
    with pytest.raises(ValueError, match="Choose one with component"):
        plotting.to_pgmpy(TreeMixtureDensity(2, strategy="random").fit(X))


def test_pooled_labels_are_one_state():
    pytest.importorskip("pgmpy")
    X = pd.DataFrame({"pet": ["cat"] * 5 + ["other"] * 3 + ["eel", "yak"]})
    table = plotting.to_pgmpy(chow_liu(X, max_categories=3, smoothing=0)).get_cpds("pet")
    assert table.state_names["pet"] == ["cat", "other", "other (pooled)"]
    assert_allclose(table.values, [0.5, 0.3, 0.2])


def test_bif_reads_back(tmp_path):
    pytest.importorskip("pgmpy")
    X = chain([*AWKWARD, "X", "my variable"]).replace({0: "a table", 1: "a, table"})
    X["size"] = np.random.default_rng(1).normal(size=len(X)) + X["X"].eq("a table")
    tree = chow_liu(X, n_bins=3)
    network = plotting.to_pgmpy(tree, bif_names=True)
    network.save(str(tmp_path / "tree.bif"))
    loaded = type(network).load(str(tmp_path / "tree.bif"))
    found = rpt.BayesianNetwork.from_pgmpy(loaded).query(list(network))
    assert_allclose(found, tree.query(list(X)).probabilities)
