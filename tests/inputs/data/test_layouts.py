"""One network or lattice in each of its forms, and stacks of them."""

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cdrate
from cdrate.families import Ergm, Ising
from cdrate.inputs.data.layouts import DataRequest, arrange

NAMES = ["Ada", "Bo", "Cy", "Di", "Ed", "Flo"]
EDGES = [(0, 1), (2, 3), (2, 4), (3, 4), (2, 5), (1, 2)]
MATRIX = networkx.to_numpy_array(networkx.Graph(EDGES), range(6), dtype=int)
LABELLED = pd.DataFrame(MATRIX, NAMES, NAMES)
NAMED_EDGES = pd.DataFrame(np.array(NAMES)[np.array(EDGES)], columns=["from", "to"])
MODEL = Ergm(nodes=6, terms=("edges", "two-stars", "triangles"))
COUNTS = [6, 9, 1]
FORMS = {
    "array": MATRIX,
    "sparse": sparse.csr_array(MATRIX),
    "ones on the diagonal": MATRIX + np.eye(6),
    "columns in another order": LABELLED[NAMES[::-1]],
    "flattened": MATRIX.reshape(1, 36),
    "vector of pairs": MATRIX[np.triu_indices(6, 1)],
    "graph": networkx.Graph(EDGES),
    "mutual digraph": networkx.Graph(EDGES).to_directed(),
    "tuples": [*EDGES, (1, 0), (3, 3)],
    "frame of edges": NAMED_EDGES,
    "labelled file": LABELLED.to_csv(),
    "file with a corner": LABELLED.to_csv(index_label="name"),
    "file from pandas": pd.DataFrame(MATRIX).to_csv(),
    "file without an index": pd.DataFrame(MATRIX).to_csv(index=False),
    "file from R": pd.DataFrame(MATRIX, range(1, 7), range(1, 7)).to_csv(quoting=1),
    "file of named edges": NAMED_EDGES.to_csv(index=False),
    "file of edges with an index": NAMED_EDGES.set_axis(["V1", "V2"], axis=1).to_csv(),
    "file of edges with no header": NAMED_EDGES.to_csv(index=False, header=False, sep="\t"),
    "file of numbered edges": "".join(f"{one} {other}\n" for one, other in EDGES),
}


def networks(data, folder=None, model=None, **request):
    if isinstance(data, str):
        (folder / "data.csv").write_text(data)
        data = folder / "data.csv"
    return arrange(data, DataRequest(**request), Ergm.layouts, model or {})


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_network(tmp_path, form):
    table = networks(FORMS[form], tmp_path).table
    assert MODEL.statistics(table.binary()).tolist() == [COUNTS]


@pytest.mark.parametrize(
    "stack",
    [
        [MATRIX] * 3,
        np.stack([MATRIX] * 3),
        np.vstack([MATRIX] * 3),
        [FORMS["graph"], EDGES, MATRIX],
    ],
    ids=["list", "array", "under one another", "mixed"],
)
def test_stacks(stack):
    assert MODEL.statistics(networks(stack).table.binary()).tolist() == [COUNTS] * 3


def test_what_is_left_out_of_a_network_is_said():
    assert networks(FORMS["tuples"]).table.left_out == ("1 loop", "1 repeated or reversed edge")
    assert networks(networkx.karate_club_graph()).table.left_out == ("edge weights",)
    half = networks(np.tril(MATRIX), layout="adjacency").table
    assert MODEL.statistics(half.binary()).tolist() == [COUNTS] and "triangle" in half.left_out[0]


def test_nodes_without_an_edge():
    edges = [(1, 2), (2, 3), (3, 5)]
    with pytest.raises(cdrate.InputError, match="numbers go up to 5"):
        networks(edges)
    fitted = cdrate.estimate(edges, {"family": "ergm", "terms": ["edges"], "nodes": 5})
    assert fitted["estimate"].item() == pytest.approx(np.log(3 / 7))
    with pytest.raises(cdrate.InputError, match=r"'Bo' and 'bo.' would count as two nodes"):
        networks([("Ada", "Bo"), ("bo.", "Cy")])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.triu(MATRIX), "not symmetric"),
        (np.vstack([np.triu(1 - np.eye(6))] * 3), "stack of adjacency matrices"),
        (LABELLED.mask(np.eye(6, k=5, dtype=bool), 1), "'Flo': 1 differs from its mirror image"),
        (2 * MATRIX, "row 1, column 2: 2 is not 0 or 1"),
        (LABELLED.iloc[:5], "this is 5 by 6"),
        (networkx.path_graph(5000), "too many"),
        (networkx.DiGraph(EDGES), "directed"),
        ([MATRIX, MATRIX[:4, :4]], "from 4 to 6 nodes"),
        (NAMED_EDGES.assign(weight=2), "column 'weight': 2 is not 0 or 1"),
        ("Ada,Bo\nCy,Di\nDi,Ed\n", "may be a header or an edge"),
    ],
)
def test_what_is_no_undirected_network_is_refused(tmp_path, data, message):
    with pytest.raises(cdrate.InputError, match=message):
        networks(data, tmp_path)


def test_a_header_over_named_edges_costs_no_edge(tmp_path):
    text = "who,whom\nAda,Bo\nCy,Di\nCy,Ed\nCy,Flo\nCy,Gil\n"
    assert networks(text, tmp_path, header=True).table.values.sum() == 5
    assert networks(text, tmp_path, header=False).table.values.sum() == 6


def test_rows_of_pairs_stay_rows():
    pairs = np.random.default_rng(0).integers(2, size=(12, 6))
    assert networks(pairs).layout == "rows"
    with pytest.raises(cdrate.InputError, match=r'not symmetric.*layout="rows"'):
        networks(pairs[:6])
    assert networks(MATRIX, layout="rows").table.values.shape == (6, 6)
    assert networks(MATRIX, model={"nodes": 4}).layout == "rows"
    with pytest.raises(cdrate.InputError, match="use ergm"):
        cdrate.estimate(FORMS["graph"])


def test_grids():
    grids = np.random.default_rng(0).integers(2, size=(4, 2, 3))
    size = {"rows": 2, "cols": 3}

    def read(data, model, **request):
        return arrange(data, DataRequest(**request), Ising.layouts, model).table.binary().tolist()

    flat = grids.reshape(4, 6).tolist()
    assert read(grids, {}) == read(list(grids), size) == read(flat, size) == flat
    assert read(grids.reshape(8, 3), size, layout="grid") == flat
    assert read(grids[0], size) == read(grids[0], {}, layout="grid") == flat[:1]
    for data, model, message in (
        (grids, {"rows": 3, "cols": 2}, "the grid is 2 by 3"),
        (flat, {}, "--layout grid"),
        (grids.reshape(8, 3), size, "--layout grid"),
        ([[0, 1, 1], [1, 7, 0]], size, "row 2, column 2: 7 is not binary"),
    ):
        with pytest.raises(cdrate.InputError, match=message):
            read(data, model)


def test_a_gap_in_a_grids_corner_makes_no_header_of_its_row(tmp_path):
    path = tmp_path / "grid.csv"
    path.write_text(",1,1,0\n1,1,0,0\n1,1,1,1\n")
    with pytest.raises(cdrate.InputError, match="row 1, column 1: the value is missing"):
        cdrate.estimate(path, "ising", layout="grid")
