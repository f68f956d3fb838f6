"""Networks and lattices as people and programs save them. No file is misread in silence."""

import gzip
import warnings

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import cdrate
from cdrate.inputs.data.layouts import DataRequest, arrange

EDGES = [(1, 2), (1, 3), (2, 3), (3, 4), (4, 5)]
LINES = "".join(f"{one} {other}\n" for one, other in EDGES)
NAMED = LINES.translate(str.maketrans("12345", "abcde"))
DEGREES = [1, 2, 2, 2, 3]


def degrees(data, nodes=None, **request):
    arranged = arrange(
        data, DataRequest(**request), ("rows", "adjacency", "edges"), {"nodes": nodes}
    )
    size = arranged.sizes["nodes"]
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size, 1)] = arranged.table.values[0]
    return sorted((matrix + matrix.T).sum(axis=0).astype(int))


def with_a_column(header, *values):
    rows = [
        f"{one},{other},{value}" for (one, other), value in zip(EDGES, values * 5, strict=False)
    ]
    return "\n".join([*filter(None, [header]), *rows])


FILES = {
    "snap.txt": "# Nodes: 5\n" + LINES,
    "snap_with_names.txt": "# Nodes: 5 Edges: 5\n# FromNodeId\tToNodeId\n"
    + LINES.replace(" ", "\t"),
    "tight_comment.txt": "#nodes 5\n" + LINES + "#end 5\n",
    "konect.txt": "% sym unweighted\n% 5 5 5\n" + LINES,
    "named.txt": "# my friends\n" + NAMED + "# a z\n",
    "commented_header.txt": "# from to\ne d\n" + NAMED,
    "bare.net": "*Vertices 5\n*Edges\n" + LINES,
    "full.net": '% a comment\n*Vertices 5\n1 "A B"\n2 "x"\n3 "x"\n4 "d"\n5 "e"\n*Arcs\n*Edges\n'
    + LINES,
    "pattern.mtx": "%%MatrixMarket matrix coordinate pattern symmetric\n5 5 5\n2 1\n3 1\n3 2\n4 3\n5 4\n",
    "ones.csv": with_a_column("", 1),
    "gephi.csv": with_a_column("Source,Target,Weight", 1.0) + "\n1,5,0",
    "gephi_whole.csv": with_a_column("Source,Target,Type,Id,Weight", "Undirected,7,1"),
    "statnet.csv": '"",".tail",".head"\n'
    + "".join(
        f'"{at}",' + line.replace(" ", ",") + "\n" for at, line in enumerate(NAMED.splitlines(), 1)
    ),
    "n1.csv": NAMED.replace("a", "n1").replace("b", "n2").replace(" ", ","),
    "long_names.csv": "".join(f"{2**60 + one},{2**60 + other}\n" for one, other in EDGES),
    "two_forms.csv": LINES.replace("2 3", "2.0 3.000e+00"),
    "versions.txt": LINES.replace("1", "1.1")
    .replace("2", "1.10")
    .replace("4", "1e3")
    .replace("5", "1000"),
    "hashtags.csv": NAMED.replace(" ", ",").replace("a", "#a").replace("b", "#b"),
}


@pytest.mark.parametrize("name", FILES)
def test_text_files(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    assert degrees(tmp_path / name) == DEGREES


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("g.graphml", networkx.write_graphml),
        ("g.gml", networkx.write_gml),
        ("g.gml.gz", networkx.write_gml),
        ("g.net", networkx.write_pajek),
        ("g.edgelist", networkx.write_edgelist),
        ("g.txt", networkx.write_weighted_edgelist),
        ("g.mtx", lambda graph, path: io.mmwrite(path, networkx.adjacency_matrix(graph))),
    ],
)
@pytest.mark.parametrize("labels", [{}, {"weight": 1}])
def test_files_that_libraries_write(name, save, labels, tmp_path):
    save(networkx.Graph([(*edge, labels) for edge in EDGES]), tmp_path / name)
    assert degrees(tmp_path / name) == DEGREES


def test_what_is_left_out_is_named(tmp_path):
    for name, words in (
        ("konect.txt", "comment lines 1, 2"),
        ("statnet.csv", "the first column, of row labels"),
    ):
        (tmp_path / name).write_text(FILES[name])
        fitted = cdrate.estimate(tmp_path / name, {"family": "ergm", "terms": ["edges"]})
        assert fitted.attrs["left_out"] == [words] and abs(fitted.estimate.item()) < 1e-9


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            '"V1","V2"\n"V1","V3"\n"V2","V3"\n"V3","V4"',
            "V1, V2, may be a header or an edge",
        ),
        (
            "a.csv",
            with_a_column("Source,Target,Weight", 1, 2.5),
            "row 3, column 'Weight': '2.5' is not 0 or 1",
        ),
        (
            "a.mtx",
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 1\n2 1 0.5\n",
            "0.5 is not 0 or 1",
        ),
        (
            "a.mtx",
            "%%MatrixMarket matrix coordinate pattern symmetric\n99999 99999 1\n2 1\n",
            "99,999 nodes.*statnet",
        ),
        (
            "a.txt",
            "".join(f"{at} {at + 1}\n" for at in range(300)),
            "301 nodes.*up to 256.*statnet",
        ),
        ("a.net", "*Vertices 5\n*Arcs\n" + LINES, r"a\.net: the graph is directed.*edge list"),
        ("a.net", "*Vertices 3\n*Edgeslist\n1 2 3", r"\*edgeslist is not read"),
        ("a.graphml", "<graphml", "is damaged"),
    ],
)
def test_refusals_name_the_true_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(cdrate.InputError, match=message):
        degrees(tmp_path / name)


def test_a_graph_file_needs_ergm_and_a_default_header_an_answer(tmp_path):
    (tmp_path / "g.net.gz").write_bytes(gzip.compress(FILES["bare.net"].encode()))
    with pytest.raises(cdrate.InputError, match="only the family ergm"):
        cdrate.estimate(tmp_path / "g.net.gz")
    (tmp_path / "v.csv").write_text("V1,V2\nV1,V3\nV2,V3")
    assert [degrees(tmp_path / "v.csv", header=each) for each in (True, False)] == [
        [1, 1, 2],
        [2, 2, 2],
    ]


def test_long_names_survive_a_frame_and_near_ones_are_named():
    frame = pd.DataFrame(2**60 + np.array(EDGES)).assign(weight=1.0)
    assert degrees(frame) == DEGREES
    with pytest.raises(cdrate.InputError, match="a float has rounded"):
        degrees(frame.astype(float))
    near = [["Ann", "7"], ["ann", "007"], ["Ann  Lee", "Ann Lee "]]
    with pytest.raises(cdrate.InputError, match="'Ann' and 'ann', 7 and '007' would count as two"):
        degrees(near)
    assert len(degrees(near, nodes=5)) == 5


@pytest.mark.parametrize("names", ["abcdef", range(6), range(1, 7)])
@pytest.mark.parametrize("pairs", ["01 02 12 23 34 45 15", "01 12 23 34 45", "10 02 12 32 34 05"])
def test_a_crosstab_is_read_by_its_labels(names, pairs, tmp_path):
    ties = [[names[int(end)] for end in pair] for pair in pairs.split()]
    table = pd.crosstab(*pd.DataFrame(ties, columns=["from", "to"]).T.iloc)
    expected = sorted(dict(networkx.Graph(ties).degree).values())
    assert degrees(table) == expected
    if isinstance(names, str):
        table.to_csv(tmp_path / "table.csv")
        assert degrees(tmp_path / "table.csv") == expected


def test_labels_of_a_matrix_are_matched_or_named():
    matrix = networkx.to_numpy_array(networkx.Graph(EDGES))
    names = ["Ann Lee", "Bo", "Cy", "Di", "Ed"]
    shuffled = pd.DataFrame(matrix, names, ["Ann.Lee", " bo", "CY", "Di", "Ed"]).iloc[
        :, [2, 0, 1, 4, 3]
    ]
    with warnings.catch_warnings(action="error"):
        assert degrees(shuffled) == degrees(sparse.csr_array(matrix)) == DEGREES
        assert degrees(pd.DataFrame(matrix, list("12345"), [f"V{at}" for at in "12345"])) == DEGREES
        assert degrees(pd.DataFrame(matrix, columns=range(1, 6))) == DEGREES
    with pytest.warns(cdrate.CdrateWarning, match="row 'Ed' faces column 'Edd'"):
        assert degrees(pd.DataFrame(matrix, names, [*names[:4], "Edd"])) == DEGREES
    with pytest.raises(cdrate.InputError, match="name different things"):
        degrees(pd.DataFrame(np.triu(matrix), names, list("vwxyz")), layout="adjacency")
    with pytest.raises(cdrate.InputError, match="name different things"):
        degrees(pd.DataFrame(matrix + np.eye(5), names, list("vwxyz")))


def test_a_network_is_not_fitted_as_rows_of_observations():
    matrix = networkx.to_numpy_array(networkx.Graph(EDGES))
    with pytest.raises(cdrate.InputError, match="use the family ergm"):
        cdrate.estimate(matrix)
    assert arrange(matrix, DataRequest("rows"), ("rows",), {}).counts.sum() == 5


@pytest.mark.parametrize("names", [["row", "col", "sick"], ["Y", "X", "sick"], None])
def test_a_lattice_as_rows_of_row_column_and_value(names, tmp_path):
    grid = np.random.default_rng(0).integers(2, size=(3, 5))
    long = pd.DataFrame(
        [(row + 1, 10 * col, grid[row, col]) for row, col in np.ndindex(3, 5)], columns=names
    )
    long = long.sample(frac=1, random_state=0).iloc[:, [2, 1, 0] if names else [0, 1, 2]]
    long.to_csv(tmp_path / "long.csv", index=False, header=bool(names))
    arranged = arrange(tmp_path / "long.csv", DataRequest(), ("rows", "grid"), {})
    assert (
        arranged.sizes == {"rows": 3, "cols": 5} and (arranged.table.values == grid.ravel()).all()
    )
    if names:
        with pytest.raises(cdrate.InputError, match="is missing; give every site"):
            arrange(long[1:], DataRequest(), ("rows", "grid"), {})


def test_comments_in_a_table_are_no_rows_and_numpys_header_still_names(tmp_path):
    (tmp_path / "t.txt").write_text("# saved today\n# a b\n0 1\n# 1 1\n1 0\n")
    table = arrange(tmp_path / "t.txt", DataRequest(), ("rows",), {}).table
    assert (table.columns, len(table.values), table.left_out) == (
        ["a", "b"],
        2,
        ("comment lines 1, 4",),
    )


def test_a_node_in_a_spreadsheets_scientific_format_is_that_number(tmp_path):
    ties = [(1, 2), (1, 3), (2, 3), (3, 4), (4, 5)]
    file = tmp_path / "ties.csv"
    file.write_text("\n".join(["from,to", *(f"{one:.0E},{other}" for one, other in ties)]))
    fitted = cdrate.estimate(file, {"family": "ergm", "terms": ["edges"]}, progress=False)
    assert fitted["mle"].item() == pytest.approx(0, abs=1e-6)  # five of the ten pairs
