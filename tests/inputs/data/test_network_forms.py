"""Networks that could be misread in silence."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import cdrate

PAJEK = "*Vertices 6\n*Edges\n1 2\n2 3\n3 4\n4 5\n5 6\n1 3\n"


def density(data, **options):
    """Return the share of pairs that are joined, from the fitted log odds."""
    model = {"family": "ergm", "terms": ["edges"], **options}
    odds = math.exp(cdrate.estimate(data, model, progress=False)["estimate"].iloc[0])
    return pytest.approx(odds / (1 + odds), abs=0.01)


def test_a_pajek_project_gives_its_network(tmp_path):
    path = tmp_path / "friends.paj"
    path.write_text(f"*Network friends\n{PAJEK}*Partition sex\n*Vertices 6\n1\n1\n2\n2\n1\n2\n")
    assert density(path) == 6 / 15


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{PAJEK}*Arcs\n2 6\n", "several sections of ties"),
        (f'{PAJEK}*Edges :2 "sport"\n2 6\n', "several sections of ties"),
        (PAJEK.replace("6\n", "6 3\n", 1), "two modes"),
    ],
)
def test_other_pajek_files_are_refused_by_name(text, words, tmp_path):
    (tmp_path / "ties.net").write_text(text)
    with pytest.raises(cdrate.InputError, match=words):
        density(tmp_path / "ties.net")


def test_a_tie_of_weight_zero_is_no_edge(tmp_path):
    graph = nx.complete_graph(5)
    nx.set_edge_attributes(
        graph, dict(zip(graph.edges, [0, 0, 0, *[1] * 7], strict=True)), "weight"
    )
    nx.write_graphml(graph, tmp_path / "ties.graphml")
    for data in (graph, tmp_path / "ties.graphml", nx.to_pandas_edgelist(graph)):
        assert density(data) == 0.7


def test_gaps_among_numbered_nodes_need_their_count():
    edges = pd.DataFrame([(1, 2), (2, 4), (4, 5), (5, 7), (1, 7)], columns=["from", "to"])
    with pytest.raises(cdrate.InputError, match="say how many there are with `nodes`"):
        density(edges)
    assert density(edges, nodes=5) == 0.5


def test_names_may_begin_with_a_hash(tmp_path):
    (tmp_path / "tags.csv").write_text("from,to\n#a,#b\n#b,#c\n#c,#d\n#d,#e\n#a,#c\n")
    assert density(tmp_path / "tags.csv") == 0.5


def test_ordered_categories_are_their_codes():
    codes = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 2)), columns=["a", "b"])
    named = codes.apply(pd.Categorical.from_codes, categories=["never", "ever"], ordered=True)
    first, second = (cdrate.estimate(each, progress=False)["estimate"] for each in (codes, named))
    np.testing.assert_array_equal(first, second)
